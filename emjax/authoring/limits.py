"""Limits that several experiments share."""

from emjax.support.errors import Error

_MOST_MEANINGS = 10_000_000  # every meaning's message is written out
MOST_ROUNDS = 100_000_000  # of an evaluation, whose rounds are numbered in 32 bits


def count_meanings(attributes: int, values: int, most: int = _MOST_MEANINGS) -> int:
    if values**attributes > most:
        raise Error(
            f"--values={values} and --attributes={attributes} give too many meanings to keep in "
            f"memory: the most is {most:,}."
        )
    return int(values**attributes)
