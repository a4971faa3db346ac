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
from emjax.store import provenance
from emjax.store.outcome import Outcome
from emjax.store.records import Records
from emjax.sweep.grid import Row, Run, Sweep

FORMAT, VERSION = "emjax-workdir", 2
_LOCAL_VERSION = 1  # Version 2 adds only the pieces of a curve log, which only a bucket makes.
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

    def sweep(self, experiment: type[Experiment]) -> Sweep:
        attached = {name: [experiment.reattach(name, x)] for name, x in self.attachments.items()}
        specs = experiment.specs().items()
        newer = {name: [spec.before] for name, spec in specs if spec.before is not None}
        return Sweep.product(experiment, newer | self.settings | attached, self.seeds)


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
        return Manifest(name, settings, seeds, groups, versions, attachments, origin, version)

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

    def resumable(self, sweep: Sweep) -> Manifest | None:
        """The manifest, if there is one. Refuses a sweep that cannot continue it."""
        if manifest := self.manifest():
            try:
                if manifest.experiment != sweep.experiment.name:
                    raise Error(f"it belongs to the experiment {manifest.experiment}.")
                provenance.check_class(manifest.provenance, sweep.experiment)
                sweep.check_continues(manifest.sweep(sweep.experiment))
                self.check_methods(manifest, sweep, resuming=True)
            except Error as error:
                raise Error(
                    f"Cannot resume {self.path}: {error} For a new sweep, choose another --workdir."
                ) from error
        return manifest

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
        self, sweep: Sweep, groups: list[list[Run]], warn: Callable[[str], None]
    ) -> None:
        old = self.manifest()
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
        version = VERSION if files.in_bucket(self.path) else old.version if old else _LOCAL_VERSION
        new = Manifest(
            name, sweep.axes, sweep.seeds, groups, versions, attachments, origin, version
        )
        if old != new:
            stored = {
                "format": FORMAT,
                "version": version,
                "experiment": name,
                "settings": sweep.axes,
                "first_seed": sweep.seeds.start,
                "seeds": len(sweep.seeds),
                "library_versions": versions,
                "groups": groups,
                "attachments": attachments,
                "provenance": origin,
            }
            files.write_json(self.path / _MANIFEST, stored)

    def records(self, group: int) -> Records:
        return Records(self.path / "groups" / str(group))

    def outcome(self, run: Run, generation: int | None) -> Outcome:
        return Outcome(self.path, f"{run.name}_generation{generation}" if generation else run.name)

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
            files.write_csv(self.path / "curves.csv", columns, rows())
