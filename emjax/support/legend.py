"""The names of the attributes and the values in a meaning."""

from collections.abc import Sequence
from typing import NamedTuple


class Legend(NamedTuple):
    """What the numbers in a meaning stand for."""

    attributes: list[str]
    values: list[list[str]]  # of each attribute

    @classmethod
    def numbered(cls, sizes: Sequence[int]) -> "Legend":
        names = [f"attribute {i + 1}" for i in range(len(sizes))]
        return cls(names, [list(map(str, range(size))) for size in sizes])

    @classmethod
    def of_items(cls, names: Sequence[str]) -> "Legend":
        """For meanings that are sets of items, with a 0 or 1 for each of `names`."""
        return cls(list(names), [["absent", "present"]] * len(names))

    @property
    def has_items(self) -> bool:
        return self == self.of_items(self.attributes)
