"""The one error that users are meant to see."""

from emjax.support.escaping import printable


class Error(ValueError):
    """Bad settings or an unusable work directory. The message says what to change."""

    def __str__(self) -> str:
        return printable(super().__str__())
