"""The one error that users are meant to see."""


class Error(ValueError):
    """Bad settings or an unusable work directory. The message says what to change."""
