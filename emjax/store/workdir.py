"""The work directory: its manifest, its lock and its tables. docs/formats.md has the layout."""

import contextlib
import json
import os
import platform
import uuid
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any, NamedTuple

from emjax import files
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.settings import refuse_unknown
from emjax.store import provenance
from emjax.store.outcome import Outcome
from emjax.store.records import Records
from emjax.sweep.grid import Row, Run, Sweep

FORMAT, VERSION = "emjax-workdir", 3
_MANIFEST = "sweep.json"
_LIBRARIES = ("emjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class Manifest(NamedTuple):
    experiment: str
    settings: dict[str, list[Any]]
    seeds: range
    groups: list[list[Run]]
    versions: list[dict[str, str]]  # each set of libraries that has trained here
    attachments: dict[str, Any]
    provenance: dict[str, Any]  # Empty for a built-in experiment, and in the first release.
    version: int
    cases: list[dict[str, Any]] | None  # None before version 3, when every sweep was a product.
    origins: dict[str, Any]  # For each run that --init_from started, whose agents it took.

    def sweep(self, experiment: type[Experiment]) -> Sweep:
        attached = {name: [experiment.reattach(name, x)] for name, x in self.attachments.items()}
        specs = experiment.specs().items()
        newer = {name: [spec.before] for name, spec in specs if spec.before is not None}
        axes = newer | self.settings | attached
        if self.cases is None:
            return Sweep.product(experiment, axes, self.seeds)
        refuse_unknown(axes, experiment.specs())
        shared = {name: values[0] for name, values in axes.items()}
        return Sweep(tuple(experiment(**shared | case) for case in self.cases), self.seeds)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):  # emjax, in a bare checkout
            versions[name] = metadata.version(name)
    return versions


class Workdir:
    def __init__(self, place: str | os.PathLike[str]) -> None:
        self.path = files.locate(place)
        self._claim = uuid.uuid4().hex

    def manifest(self) -> Manifest | None:
        """None if the directory is new or empty."""
        path = self.path / _MANIFEST
        try:
            if not path.exists():
                self._refuse_strangers()
                return None
            content = path.read_bytes()
        except Error:
            raise
        except files.failures(path) as error:
            raise Error(f"--workdir={self.path} cannot be used: {files.reason(error)}.") from error
        try:
            return self._parse(json.loads(content))
        except Error:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise Error(
                f"{path} is damaged, or is not emjax's ({error}). Restore it from a backup, or "
                "choose another --workdir."
            ) from error

    def _parse(self, stored: dict[str, Any]) -> Manifest:
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}")
        if stored["version"] > VERSION:
            raise Error(
                f"--workdir={self.path} has format version {stored['version']}, and this emjax "
                f"reads up to {VERSION}. Upgrade emjax."
            )
        groups = [[Run(*run) for run in group] for group in stored["groups"]]
        seeds = range(stored["first_seed"], stored["first_seed"] + stored["seeds"])
        settings = dict(stored["settings"])
        versions, attachments = stored["library_versions"], dict(stored.get("attachments", {}))
        origin = dict(stored.get("provenance", {}))
        name, version = stored["experiment"], stored["version"]
        cases = list(map(dict, stored["cases"])) if version >= 3 else None
        runs = (run for group in groups for run in group)
        if cases is not None and not all(0 <= run.setting < len(cases) for run in runs):
            raise ValueError("a run has no setting")
        older = name, settings, seeds, groups, versions, attachments, origin, version
        return Manifest(*older, cases, dict(stored.get("origins", {})))

    def _refuse_strangers(self) -> None:
        harmless = {files.LOCK, _MANIFEST + files.PARTIAL, ".DS_Store", "lost+found"}
        with contextlib.suppress(FileNotFoundError):
            if strangers := sorted({path.name for path in self.path.iterdir()} - harmless):
                raise Error(
                    f"--workdir={self.path} holds files that are not an emjax sweep's, such as "
                    f"{strangers[0]}. Choose a new or empty folder."
                )

    def progress(self) -> list[int]:
        """Numbers that are greater for a copy of a local work directory that has come further."""
        with contextlib.suppress(Error):  # The leader meets the same error, and reports it.
            if not files.in_bucket(self.path) and (manifest := self.manifest()):
                saved = (
                    self.records(i).checkpoints.positions() for i in range(len(manifest.groups))
                )
                latest = [max(positions, default=(0, 0)) for positions in saved]
                return [sum(phase for phase, _ in latest), sum(step for _, step in latest)]
        return []

    def continuation(self, sweep: Sweep) -> tuple[list[int], list[list[Run]]]:
        """The order that the points of `sweep` have here, and the groups that are here already.

        Refuses a sweep that cannot continue what is here.
        """
        if (manifest := self.manifest()) is None:
            return list(range(len(sweep.points))), []
        try:
            if manifest.experiment != sweep.experiment.name:
                raise Error(f"it belongs to the experiment {manifest.experiment}.")
            provenance.check_class(manifest.provenance, sweep.experiment)
            order = sweep.continuing(manifest.sweep(sweep.experiment))
            self.check_methods(manifest, sweep.reordered(order), resuming=True)
        except Error as error:
            raise Error(
                f"Cannot resume {self.path}: {error} For a new sweep, choose another --workdir."
            ) from error
        return order, manifest.groups

    def check_methods(self, manifest: Manifest, sweep: Sweep, resuming: bool) -> None:
        """Refuses a user's class whose methods are not those that the sweep was trained with."""
        if manifest.provenance:
            return provenance.check_methods(manifest.provenance, sweep, resuming)
        # The first release kept no digests, but a run's language lists the meanings.
        for index, point in enumerate(sweep.points):
            outcome = self.outcome(Run(index, manifest.seeds[0]), generation=1)
            if (now := point.data_digests().get("meanings")) and outcome.has_language():
                provenance.check_digest("meanings", digest(outcome.language().meanings), now)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        if not files.in_bucket(self.path):
            return files.locked(self.path, "--workdir")
        # Nothing frees a lock in a bucket when its owner dies. So the newest command takes over.
        with files.replacing(self.path / files.LOCK) as file:
            file.write(self._claim)
        return contextlib.nullcontext()

    def check_held(self) -> None:
        """Before a checkpoint in a bucket: stops if a later command has taken over."""
        with files.writing(lock := self.path / files.LOCK):
            if files.in_bucket(lock) and lock.read_text() != self._claim:
                raise Error(f"Another command has taken over {self.path}, so this one stops.")

    def write_manifest(
        self,
        sweep: Sweep,
        groups: list[list[Run]],
        warn: Callable[[str], None],
        origins: dict[str, Any] | None = None,
    ) -> None:
        """This is also all that an older work directory needs to reach the present version."""
        old, origins = self.manifest(), origins or {}
        versions, current = list(old.versions) if old else [], _versions()
        if current not in versions:
            if versions:
                warn("Library versions have changed since this sweep began: rounding may differ.")
            versions.append(current)
        name, attachments = sweep.experiment.name, sweep.points[0].attachments()
        origin = provenance.of_sweep(sweep, old.provenance if old else {})
        if old and provenance.code_changed(old.provenance, sweep):
            warn(
                f"The code of {sweep.experiment.__name__} has changed since this sweep last ran. "
                "What is done stays as it is. If that change matters, choose another --workdir."
            )
        older = name, sweep.axes, sweep.seeds, groups, versions, attachments, origin
        if old != Manifest(*older, VERSION, sweep.cases, origins):
            stored = {
                "format": FORMAT,
                "version": VERSION,
                "experiment": name,
                "settings": sweep.axes,
                "cases": sweep.cases,
                "first_seed": sweep.seeds.start,
                "seeds": len(sweep.seeds),
                "library_versions": versions,
                "groups": groups,
                "attachments": attachments,
                "provenance": origin,
                "origins": origins,
            }
            files.write_json(self.path / _MANIFEST, stored)

    def records(self, group: int) -> Records:
        return Records(self.path / "groups" / str(group))

    def outcome(self, run: Run, generation: int | None) -> Outcome:
        return Outcome(self.path, f"{run.name}_generation{generation}" if generation else run.name)

    def outcome_files(self) -> set[str]:
        """The names of all the languages and trials. In a bucket, asking for each would be slow."""
        folders = (self.path / name for name in ("languages", "trials"))
        return {path.name for folder in folders if folder.is_dir() for path in folder.iterdir()}

    def results(self, sweep: Sweep, groups: list[Records]) -> list[Row]:
        """Gathers the groups' results into the rows of results.csv."""
        settings = [point.columns() for point in sweep.points]
        columns = ("seed", "status", *sweep.experiment.results, *sweep.own_results)
        rows = []
        stored = (row for records in groups for row in records.results())
        for row in sorted(stored, key=lambda row: (row["setting"], row["seed"])):
            run = Run(row["setting"], row["seed"])
            budget = {n: row[n] for n in sweep.budget if settings[run.setting][n] is not None}
            results = {name: row.get(name) for name in columns}
            rows.append({"run": run.name} | settings[run.setting] | budget | results)
        return rows

    def write_results(self, sweep: Sweep, groups: list[Records]) -> list[Row]:
        if rows := self.results(sweep, groups):
            files.write_csv(self.path / "results.csv", rows[0], rows)
        return rows

    def write_curves(self, groups: list[Records]) -> None:
        """Gathers the groups' logs into curves.csv, in two passes so that memory stays flat."""

        def rows() -> Iterator[Row]:
            return (row for records in groups for row in records.curves.rows())

        if columns := dict.fromkeys(name for row in rows() for name in row):
            # A point that was logged between the passes may have a new column. It can wait.
            fitting = (row for row in rows() if row.keys() <= columns.keys())
            files.write_csv(self.path / "curves.csv", columns, fitting)
