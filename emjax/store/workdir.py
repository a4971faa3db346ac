"""The work directory: its manifest, its lock and its tables. docs/formats.md has the layout."""

import contextlib
import itertools
import json
import os
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from emjax import __version__
from emjax.store import fingerprints, mended_rules, migrations
from emjax.store.editions import Editions
from emjax.store.fingerprints import Fingerprint
from emjax.store.manifest import VERSION, Manifest
from emjax.store.naming import Naming
from emjax.store.outcome import Outcome
from emjax.store.records import Records
from emjax.support import files
from emjax.support.errors import Error
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.outline import Outline

_MANIFEST = "sweep.json"
# All else that a sweep writes. The rest can be made again from the first two, so those move first.
_ENTRIES = (
    *("groups", "inherited", "objects", "languages", "trials", "tensorboard"),
    *("results.csv", "curves.csv", "report", "report.html"),
)
_AFRESH = "--restart trains afresh, and keeps the old runs. Or choose another --workdir."


class Workdir:
    """`flag` is what the user gave it as, for messages."""

    def __init__(self, place: str | os.PathLike[str], flag: str = "--workdir") -> None:
        self.path = files.locate(place, flag)
        self._named = f"{flag}={self.path}" if flag else str(self.path)
        self._claim = uuid.uuid4().hex

    def manifest(self) -> Manifest | None:
        """The stored manifest, or None if the directory has no sweep."""
        path = self.path / _MANIFEST
        with self._using():
            if not path.exists():
                return None
            content = path.read_bytes()
        try:
            return Manifest.from_json(json.loads(content))
        except Error as error:
            raise Error(f"{self._named} {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Error(
                f"{path} is damaged, or is not emjax's ({error}). Restore it from a backup, or "
                "choose another folder."
            ) from error

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except files.failures(self.path) as error:
            raise Error(f"{self._named} cannot be used: {files.reason(error)}.") from error

    def _refuse_strangers(self) -> None:
        harmless = {files.LOCK, files.EARLIER, ".DS_Store", "lost+found"}
        with self._using():
            names = {path.name for path in files.entries(self.path)} - harmless
        # A kill may have left half of the first manifest.
        halves = {x for x in names if x.startswith(_MANIFEST) and x.endswith(files.PARTIAL)}
        strangers = sorted(names - halves)
        # What a user had put beside a sweep stays there when that sweep is set aside.
        if strangers and not (self._earlier(1) / _MANIFEST).exists():
            raise Error(
                f"{self._named} holds files that are not an emjax sweep's, such as "
                f"{strangers[0]}. Choose a new or empty folder."
            )

    def progress(self) -> list[int]:
        """Numbers that are greater for a copy of a local work directory that has come further."""
        with contextlib.suppress(Error):  # The leader meets the same error, and reports it.
            if not files.in_bucket(self.path) and (manifest := self.manifest()):
                saved = (x.checkpoints.positions() for x in self.records(manifest))
                latest = [max(positions, default=(0, 0)) for positions in saved]
                return [sum(phase for phase, _ in latest), sum(step for _, step in latest)]
        return []

    def continued(self, restart: bool) -> Manifest | None:
        """The manifest of the sweep that a command goes on with, if it goes on with one."""
        if (manifest := self.manifest()) is None:
            self._refuse_strangers()
        return None if restart else manifest

    def order(self, manifest: Manifest, sweep: Sweep, stored: Callable[[], Sweep]) -> list[int]:
        """The order that the jobs of `sweep` have here. Refuses it unless it fits the `stored`."""
        with self._resuming():
            if manifest.experiment != sweep.name:
                raise Error(f"it belongs to the experiment {manifest.experiment}.")
            order = sweep.continuing(stored())
            self.check_meanings(manifest, sweep.reordered(order))
        return order

    def check_code(self, manifest: Manifest, sweep: Sweep, present: list[Fingerprint]) -> None:
        """Refuses code or data that would train otherwise than the stored runs were trained."""
        with self._resuming():
            migrations.check_code(manifest.legacy, sweep.jobs)
            for was, now, job in zip(manifest.fingerprints, present, sweep.jobs, strict=False):
                fingerprints.check_training(was, now, job)
            if len(sweep.runs) > sum(map(len, manifest.groups)):
                mended_rules.check_growth(manifest.trained_by, sweep.jobs)

    @contextlib.contextmanager
    def _resuming(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise Error(f"Cannot resume {self.path}: {error} {_AFRESH}") from error

    def check_meanings(self, manifest: Manifest, sweep: Sweep) -> None:
        """Refuses a user's class whose objects are not those that the sweep was trained on."""

        def stored(setting: int) -> Any:
            outcome = self.outcome(Run(setting, manifest.seeds[0]), generation=1)
            return outcome.language().meanings if outcome.has_language() else None

        if manifest.version == VERSION:
            fingerprints.check_meanings(manifest.fingerprints, sweep.jobs)
        else:
            migrations.check_meanings(manifest.legacy, sweep.jobs, stored)

    def _earlier(self, number: int) -> Path:
        return self.path / files.EARLIER / str(number)

    def set_aside(self) -> Path | None:
        """Moves the sweep into a work directory of its own, in earlier/, and gives that."""
        if not (manifest := self.path / _MANIFEST).exists():
            return None
        aside = next(x for x in map(self._earlier, itertools.count(1)) if not x.exists())
        with files.writing(aside):
            # Both have a manifest meanwhile. So after a kill, both still say what they hold.
            with files.replacing(aside / _MANIFEST) as file:
                file.buffer.write(manifest.read_bytes())
            for name in _ENTRIES:
                files.move(self.path / name, aside / name)
            manifest.unlink()
        return aside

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
        outline: Outline,
        groups: list[list[Run]],
        present: list[Fingerprint],
        origins: dict[str, Any],
        say: Callable[[str], None],
        changed_metrics: Collection[str] = (),
    ) -> Manifest:
        """This is also all that an older work directory needs to reach the present version."""
        old = self.manifest()
        versions, edits = (list(old.library_versions), dict(old.edits)) if old else ([], {})
        if (current := fingerprints.library_versions()) not in versions:
            if versions:
                say("Library versions have changed since this sweep began: rounding may differ.")
            versions.append(current)
        kept, edited = fingerprints.carried_on(
            old.fingerprints if old else [], present, sweep.jobs[0].columns.results
        )
        for name in sorted(edited.union(changed_metrics)):
            say(f"The code of the column {name} has changed, so its old numbers are left out.")
            edits[name] = edits.get(name, 0) + 1
        manifest = Manifest(
            version=VERSION,
            experiment=sweep.name,
            settings=sweep.axes,
            cases=sweep.cases,
            seeds=sweep.seeds,
            groups=groups,
            library_versions=versions,
            trained_by=self._trained_by(old, len(groups)),
            outline=outline,
            attachments=sweep.jobs[0].attachments(),
            fingerprints=kept,
            edits=edits,
            origins=origins,
            legacy=migrations.carried_on(old.legacy) if old else {},
        )
        if manifest != old:
            files.write_json(self.path / _MANIFEST, manifest.as_json())
        return manifest

    def _trained_by(self, old: Manifest | None, groups: int) -> list[list[list[Any]]]:
        """This version takes each group on from its last checkpoint."""
        found = list(old.trained_by) if old else []
        for index, versions in enumerate(found):
            if old and versions[-1][0] != __version__:
                saved = self.records_of(old, index).checkpoints.positions()
                start = list(max(saved, default=(0, 0)))
                found[index] = [*(x for x in versions if x[1:] < start), [__version__, *start]]
        return found + [[[__version__, 0, 0]] for _ in range(groups - len(found))]

    def records(self, manifest: Manifest) -> list[Records]:
        """The records of each group."""
        return [self.records_of(manifest, index) for index in range(len(manifest.groups))]

    def records_of(self, manifest: Manifest, group: int) -> Records:
        naming = Naming(Editions(manifest.edits), manifest.legacy)
        return Records(self.path / "groups" / str(group), naming)

    def outcome(self, run: Run, generation: int | None) -> Outcome:
        return Outcome(self.path, f"{run.name}_generation{generation}" if generation else run.name)

    def outcome_files(self) -> set[str]:
        """The names of all the languages and trials. In a bucket, asking for each would be slow."""
        folders = (self.path / name for name in ("languages", "trials"))
        return {path.name for folder in folders for path in files.entries(folder)}

    def results(self, outline: Outline, groups: list[Records]) -> list[Row]:
        """Gathers the groups' results into the rows of results.csv."""
        specs = outline.columns.specs
        settings = [setting.columns(specs) for setting in outline.settings]
        columns = "seed", "status", *outline.columns.results, *outline.own_results, "emjax_version"
        raisable = [name for name, spec in specs.items() if spec.raisable]
        rows = []
        stored = (row for records in groups for row in records.results())
        for row in sorted(stored, key=lambda row: (row["setting"], row["seed"])):
            run = Run(row["setting"], row["seed"])
            budget = {n: row[n] for n in raisable if settings[run.setting][n] is not None}
            results = {name: row.get(name) for name in columns}
            names = {"run": run.name, "experiment": outline.columns.name}
            rows.append(names | settings[run.setting] | budget | results)
        return rows

    def write_results(self, outline: Outline, groups: list[Records]) -> list[Row]:
        if rows := self.results(outline, groups):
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
