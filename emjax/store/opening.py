"""Opens a stored sweep with its experiment's class, which its weights and its figures need."""

import os

from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.store import fingerprints, migrations
from emjax.store.manifest import Manifest
from emjax.store.workdir import Workdir
from emjax.sweep.grid import Sweep
from emjax.sweep.startup import start_jax_for_reading


def open_sweep(place: str | os.PathLike[str], flag: str = "") -> tuple[Workdir, Manifest, Sweep]:
    """The sweep in `place`. Of the classes with its name, it takes the most like its own."""
    start_jax_for_reading()
    workdir = Workdir(place, flag)
    if (manifest := workdir.manifest()) is None:
        raise Error(f"There is no sweep in {place}.")
    if not (kinds := Experiment.named(manifest.experiment)):
        raise Error(
            f"{place} holds the experiment {manifest.experiment}, which is not one of emjax's. "
            "Run its own command again, or import its class first and then use the Python API."
        )
    fitting, refusals = [], []
    for kind in reversed(kinds):
        try:
            workdir.check_meanings(manifest, sweep := manifest.sweep(kind))
            fitting.append((_distance(manifest, sweep), sweep))
        except Exception as error:  # A notebook may hold an earlier class that was broken.
            refusals.append(error)
            continue
        if not fitting[-1][0]:
            break
    if not fitting:
        if not isinstance(refusals[0], Error):
            raise refusals[0]
        raise Error(f"Cannot open {place}: {refusals[0]}") from refusals[0]
    return workdir, manifest, min(fitting, key=lambda found: found[0])[1]


def _distance(manifest: Manifest, sweep: Sweep) -> int:
    if manifest.fingerprints:
        return fingerprints.distance(manifest.fingerprints[0], sweep.experiment)
    return 0 if migrations.fits(manifest.legacy, sweep.points) else 1


def check_agents(manifest: Manifest, sweep: Sweep, setting: int) -> None:
    """Refuses a class whose agents are no longer those that this setting's weights are for."""
    if manifest.fingerprints:
        fingerprints.check_agents(manifest.fingerprints[setting], sweep.points[setting])
    else:
        migrations.check_parts(manifest.legacy, setting, sweep.points[setting], fingerprints.AGENTS)


def check_game(manifest: Manifest, sweep: Sweep, settings: list[int], unread: str = "") -> None:
    """Refuses a class whose game or data is no longer what these settings were trained on."""
    if manifest.fingerprints:
        stored = [manifest.fingerprints[setting] for setting in settings]
        fingerprints.check_game(stored, [sweep.points[setting] for setting in settings], unread)
    else:
        migrations.check_code(manifest.legacy, sweep.points)
