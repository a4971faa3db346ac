"""Limits that several experiments share."""

from emjax.errors import Error

_MOST_MEANINGS = 10_000_000  # every meaning's message is written out


def count_meanings(attributes: int, values: int, most: int = _MOST_MEANINGS) -> int:
    if values**attributes > most:
        raise Error(
            f"--values={values} and --attributes={attributes} give too many meanings to keep in "
            f"memory: the most is {most:,}."
        )
    return int(values**attributes)
