"""Which objects are held out, and how often each of the others is the target."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emjax.authoring.groups.splits import HOLDOUTS, Sampling, kind_of
from emjax.games.data import Data, first_alike, joined_kinds
from emjax.games.splits import Combinations
from emjax.readers.columns import key, listed
from emjax.readers.roles import RANKS, VALIDATION, Roles, Wanted
from emjax.support.errors import Error
from emjax.support.legend import Legend
from emjax.support.settings import Spec

_FREQUENCIES = ("uniform", "zipf")


@dataclass(frozen=True)
class Sampler:
    """What the settings of `groups.Sampling` say, as a value that a `Source` holds."""

    holdout: str = Sampling.holdout
    frequencies: str = Sampling.frequencies
    zipf_exponent: float = Sampling.zipf_exponent

    @classmethod
    def of(cls, settings: Sampling) -> "Sampler":
        return cls(settings.holdout, settings.frequencies, settings.zipf_exponent)

    @property
    def kind(self) -> str:
        return kind_of(self.holdout)

    @property
    def _validation(self) -> str:
        """The role of the rows that the column of --holdout sets aside to validate on."""
        return f"{VALIDATION}={self.holdout}"

    @property
    def is_plain(self) -> bool:
        return self == Sampler()

    def of_size(self, count: int) -> int | Combinations:
        """The `holdout` of a game's rules, which is to have `count` objects."""
        if self.kind in ("none", "column"):  # A column's own count is in the data.
            return int(self.kind == "column")
        return Combinations(count) if self.kind == "combinations" and count else count

    def check_labels(self, legend: Legend | None) -> None:
        """`legend` is None if the objects have no labels."""
        if self.kind in ("classes", "combinations") and legend is None:
            raise Error(f"--holdout={self.holdout} needs --labels.")
        if self.kind == "classes" and legend:
            self._class_attribute(legend)
        if self.kind == "combinations" and legend and len(legend.attributes) < 2:
            raise Error(
                "--holdout=combinations needs two attributes or more. Try --holdout=classes."
            )

    def _class_attribute(self, legend: Legend) -> int:
        names, wanted = list(map(key, legend.attributes)), key(self.holdout.partition(":")[2])
        for name in (wanted or names[0], f"attribute {wanted}"):
            if name in names:
                return names.index(name)
        attributes = listed(legend.attributes, 40)
        raise Error(f"--holdout={self.holdout} names none of the attributes: {attributes}.")

    def held_together(self, legend: Legend) -> list[int]:
        """The attributes whose values, taken together, are wholly held out or not at all."""
        if self.kind == "classes":
            return [self._class_attribute(legend)]
        return list(range(len(legend.attributes))) if self.kind == "combinations" else []

    def arranged(self, data: Data, legend: Legend, roles: Roles) -> Data:
        """`data` as these flags have it used. Its `kinds` are the rows that are identical."""
        if columns := self.held_together(legend):
            kinds = first_alike(data.meanings[:, columns])
            kinds = kinds if data.kinds is None else joined_kinds(kinds, data.kinds)
            data = data._replace(kinds=kinds)
        elif self.kind == "column":
            held_out, validation = roles[f"holdout={self.holdout}"], roles.get(self._validation)
            data = data._replace(held_out=held_out, validation=validation)
        if self.frequencies == "uniform":
            return data
        if self.frequencies == "zipf":
            weights = roles.get(RANKS, np.arange(len(data.meanings)) + 1.0) ** -self.zipf_exponent
        else:
            weights = roles[f"frequencies={self.frequencies}"]
        # A power of two changes no digit, so a held-out row's weight cannot move the others' odds.
        return data._replace(frequencies=np.float32(np.ldexp(weights, -np.frexp(weights.max())[1])))

    def shapes_when_arranged(self, data: Data, roles: Collection[str]) -> Data:
        """The shapes of what `arranged` gives, for a sweep that is opened without its data."""

        def each(dtype: Any, needed: bool) -> Any:
            return jax.ShapeDtypeStruct(data.meanings.shape[:1], dtype) if needed else None

        return data._replace(
            kinds=each(
                np.int32, data.kinds is not None or self.kind in ("classes", "combinations")
            ),
            frequencies=each(np.float32, self.frequencies != "uniform"),
            held_out=each(bool, self.kind == "column"),
            validation=each(bool, self._validation in roles),
        )


def wanted_columns(specs: Mapping[str, Spec], given: Mapping[str, Any]) -> Wanted:
    """The columns that any setting of a sweep names. None of them is an attribute."""
    holdouts, frequencies = (
        specs[flag].parse_list(flag, given.get(flag, specs[flag].default))
        for flag in ("holdout", "frequencies")
    )
    columns = [x for x in holdouts if kind_of(x) == "column"]
    return Wanted(columns, [x for x in frequencies if x not in _FREQUENCIES], "zipf" in frequencies)


def refuse_columns(wanted: Wanted, table: str) -> None:
    """Refuses a column's name in a sweep with no table. The flag `table` would give one."""
    for flag, known in (("holdout", HOLDOUTS), ("frequencies", _FREQUENCIES)):
        if names := getattr(wanted, flag):
            raise Error(
                f"--{flag}={names[0]} is not one of {', '.join(known)}. A column needs {table}."
            )
