"""sweep.json, which says what a work directory holds. docs/formats.md describes it."""

from typing import Any, NamedTuple

from emjax.store import migrations
from emjax.store.fingerprints import Fingerprint
from emjax.support.errors import Error
from emjax.sweep.grid import Run
from emjax.sweep.outline import Outline
from emjax.sweep.recording import Position

FORMAT, VERSION = "emjax-workdir", 4


class Manifest(NamedTuple):
    """The content of sweep.json.

    Attributes:
        settings: the values that each setting takes.
        cases: each numbered setting's values, or None before version 3, when all were products.
        library_versions: each set of libraries that has trained here.
        trained_by: for each group, each version of emjax with the phase and step that it began at.
        outline: what its tables and its report need. Before version 4, only its class can say.
        attachments: what is kept of the user's files.
        fingerprints: of each setting's code and data. There are none before version 4.
        edits: how often the code of each curve, score or metric has changed.
        origins: for each run that --init_from started, whose agents it took.
        legacy: what `migrations` needs in order to read the files of an older version.
    """

    version: int
    experiment: str
    settings: dict[str, list[Any]]
    cases: list[dict[str, Any]] | None
    seeds: range
    groups: list[list[Run]]
    library_versions: list[dict[str, str]]
    trained_by: list[list[list[Any]]]
    outline: Any
    attachments: dict[str, Any]
    fingerprints: list[Fingerprint]
    edits: dict[str, int]
    origins: dict[str, Any]
    legacy: dict[str, Any]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        """Raises a `ValueError`, a `KeyError` or a `TypeError` if it is damaged."""
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}")
        if stored["version"] > VERSION:
            raise Error(
                f"has format version {stored['version']}, and this emjax reads up to {VERSION}. "
                "Upgrade emjax."
            )
        stored = migrations.manifest(stored)
        self = cls(
            stored["version"],
            stored["experiment"],
            dict(stored["settings"]),
            None if stored["cases"] is None else list(map(dict, stored["cases"])),
            range(stored["first_seed"], stored["first_seed"] + stored["seeds"]),
            [[Run(*run) for run in group] for group in stored["groups"]],
            list(stored["library_versions"]),
            list(stored["trained_by"]),
            stored["outline"] and Outline.from_json(stored["outline"]),
            dict(stored["attachments"]),
            [Fingerprint(**x) for x in stored.get("fingerprints", [])],
            *(dict(stored[name]) for name in ("edits", "origins", "legacy")),
        )
        runs = (run for group in self.groups for run in group)
        if self.cases is not None and not all(0 <= x.setting < len(self.cases) for x in runs):
            raise ValueError("a run has no setting")
        return self

    def as_json(self) -> dict[str, Any]:
        return (
            {"format": FORMAT}
            | self._asdict()
            | {"seeds": len(self.seeds), "first_seed": self.seeds.start}
            | {"outline": self.outline.as_json()}
            | {"fingerprints": [fingerprint._asdict() for fingerprint in self.fingerprints]}
        )

    def trainers(self, group: int, position: Position) -> str:
        """The versions of emjax that have brought a group to this `position`."""
        began = (version for version, *start in self.trained_by[group] if tuple(start) < position)
        return " and ".join(dict.fromkeys(began))
