"""A stored sweep with its jobs, which its weights need. Its caller has found the class for them."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from emjax.store import fingerprints, migrations
from emjax.store.manifest import Manifest
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Sweep


class Opened(NamedTuple):
    workdir: Workdir
    manifest: Manifest
    sweep: Sweep

    def distance(self) -> int:
        """In how many hooks the jobs' class differs from the one that trained here."""
        manifest, job = self.manifest, self.sweep.jobs[0]
        if manifest.fingerprints:
            return fingerprints.distance(manifest.fingerprints[0], job)
        return len(migrations.changed_hooks(manifest.legacy, job))

    def check_agents(self, setting: int) -> None:
        """Refuses a class whose agents are no longer those that this setting's weights are for."""
        if self.manifest.fingerprints:
            fingerprints.check_agents(self.manifest.fingerprints[setting], self.sweep.jobs[setting])

    def check_game(self, settings: Sequence[int], unread: str = "") -> None:
        """Refuses a class whose game or data is no longer what these settings were trained on."""
        if self.manifest.fingerprints:
            stored = [self.manifest.fingerprints[setting] for setting in settings]
            fingerprints.check_game(stored, [self.sweep.jobs[x] for x in settings], unread)
        else:
            migrations.check_code(self.manifest.legacy, self.sweep.jobs)


class Opener(NamedTuple):
    """How the store and the report reach an experiment's code. It is handed in from above.

    Attributes:
        open: opens the work directory in a place, or raises `Error`.
        has_figures: whether the program has defined a class with some name that may draw figures.
    """

    open: Callable[[str | os.PathLike[str]], Opened]
    has_figures: Callable[[str], bool]
