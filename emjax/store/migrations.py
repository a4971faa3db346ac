"""All that emjax knows of older work directories. Nothing here changes a file.

docs/formats.md lists the versions. The next command that trains in an older directory writes its
sweep.json in the present one. Its other files stay as they are, and are read through these.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from emjax.job import Job
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.support.settings import Spec
from emjax.support.source_code import PREFIX

FIRST_RELEASE = "0.1.0"
"""The version of emjax that wrote formats 1 to 3, whose results do not name it."""

UP_TO_0_3 = (FIRST_RELEASE, "0.2.0", "0.3.0")

TRUSTED = "trusted"
"""Stands for a digest of source in a form that emjax no longer makes. It equals any other."""

# What a sweep did in place of each setting that emjax did not have yet.
_BEFORE_THE_SETTING = {
    **{"layers": 1, "listener_width": 0, "dropout": 0.0, "embedding_scale": 1.0},
    **{"listener_learning_rate": -1.0, "schedule": "constant", "clip_norm": 0.0},
    **{"first_cell": "linear", "lstm_input": "symbol", "speaker_input": "linear"},
    **{"listener_loss": "cross_entropy", "listener_entropy_weight": 0.001},
    **{"holdout": "random", "frequencies": "uniform", "zipf_exponent": 1.0},
    **{"init_from": "", "init_agents": "both", "init_where": "", "freeze": "none"},
    **{"also_evaluate": "none", "lesson_images": "speaker", "eval_rounds": 1500},
    **{"entropy_cooling_steps": 0, "samples": 1, "speaker_reward": "accuracy"},
    **{"stop_at": 0.0, "validation_fraction": 0.0, "graph": "complete", "communities": 2},
    **{"speaker_chances": "1", "listener_chances": "1"},
    **{"smoothing": 0.0, "whitened_channels": 0, "weight_decay": 0.0},
    **{"delay": 1, "pooling": "apart", "critic": "joint", "members": 1},
    **{"environment_options": "", "language_of": "", "language_steps": 0},
    **{"keep_probabilities": False, "lesson_messages": "greedy", "perception_layers": 8},
}
# Two games now fit these to their estimator. The first release had the defaults of their classes.
_FITTING = ("referential", "reconstruction")
_FITTED = (
    *("link", "samples", "speaker_reward", "entropy_cooling_steps", "entropy_weight"),
    *("learning_rate", "batch_size"),
)
# These hold a set of objects. Format 1 gave them less room where meanings repeat.
_SETS = re.compile(r"\.(split\.train\.rows|split\.holdout|lesson\.rows\.\d|exam)$")
_SCALING = re.compile(r"\.scalings\.(\w+)\.(mean|deviation)$")
# In episodes, an agent that got its network's name from its place could share another's weights.
_RENAMED_AGENT = re.compile(r"^(learner\.(params|opt_state)\.agent_\d+)_\.")
_REMEDY = 'If it really trains as it did, delete "provenance" from its sweep.json.'


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of a sweep.json of any version, with the fields of the present one."""
    if stored["version"] >= 4:
        return stored | {"fingerprints": list(map(_fingerprint, stored.get("fingerprints", [])))}
    attachments = {name: dict(x) for name, x in stored.get("attachments", {}).items()}
    # Every run had the mean and the deviation of all rows. Now a run's state has its own.
    scalings = {
        name: {key: content.pop(key) for key in ("mean", "deviation")}
        for name, content in attachments.items()
        if "mean" in content
    }
    return stored | {
        "cases": stored["cases"] if stored["version"] >= 3 else None,
        "origins": stored.get("origins", {}),
        "attachments": attachments,
        "outline": None,
        "fingerprints": [],
        "edits": {},
        "trained_by": [[[FIRST_RELEASE, 0, 0]] for _ in stored["groups"]],
        "legacy": {
            "scalings": scalings,
            "begun_by": FIRST_RELEASE,
            "provenance": stored.get("provenance", {}),
        },
    }


def _fingerprint(stored: dict[str, Any]) -> dict[str, Any]:
    """Up to 0.3.0 the digests of source had another form. Those are trusted once."""

    def present(found: str | None) -> str | None:
        return TRUSTED if found and not found.startswith(PREFIX) else found

    written = {name: present(x) for name, x in stored["written"].items()}
    observers = {name: [x[0], present(x[1]), *x[2:]] for name, x in stored["observers"].items()}
    return stored | {"written": written, "observers": observers}


def carried_on(legacy: Mapping[str, Any]) -> dict[str, Any]:
    """What an older directory's manifest keeps once it has fingerprints."""
    return {name: legacy[name] for name in ("scalings", "begun_by") if legacy.get(name)}


def former_defaults(
    names: Collection[str], specs: Mapping[str, Spec], legacy: Callable[[], Any]
) -> dict[str, Any]:
    """What a command leaves unsaid when it goes on with the sweep that has this `legacy`.

    `names` are those of its experiment, and of the experiments that it inherits from.
    """
    if not (set(names) & set(_FITTING) and legacy().get("begun_by")):
        return {}
    return {name: specs[name].default for name in _FITTED}


def settings(
    stored: Mapping[str, Any], specs: Mapping[str, Spec], known: Mapping[str, Any]
) -> dict[str, Any]:
    """Some `stored` settings of a sweep that has all those in `known`, by their present names.

    A user's setting could once have one of emjax's names. The class now calls it `own_NAME`.
    """
    built_in = [name for name, spec in specs.items() if spec.section]
    renamed = [x for x in stored if f"own_{x}" in specs and f"own_{x}" not in known]
    # A name that the first release had too was the built-in setting as well.
    gone = [x for x in renamed if x in _BEFORE_THE_SETTING or x not in built_in]
    kept = {name: value for name, value in stored.items() if name not in gone}
    return kept | {f"own_{name}": stored[name] for name in renamed}


def missing_settings(specs: Mapping[str, Spec]) -> dict[str, list[Any]]:
    """The values of the settings of emjax's groups that an older sweep.json may lack."""
    return {n: [x] for n, x in _BEFORE_THE_SETTING.items() if n in specs and specs[n].section}


def is_up_to_0_3(library_versions: list[dict[str, str]]) -> bool:
    """Whether no release since 0.3.0 has trained in a work directory."""
    return all(x.get("emjax", FIRST_RELEASE) in UP_TO_0_3 for x in library_versions)


def array(
    arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...], legacy: Mapping[str, Any]
) -> np.ndarray | None:
    """The array `name` of a stored state, or what stood for it. `shape` is that of one run."""
    is_format_1 = not any(stored.endswith(".holdout_size") for stored in arrays)
    if (found := arrays.get(name)) is not None:
        if is_format_1 and _SETS.search(name) and found.shape[1] < shape[0]:
            return found[:, np.arange(shape[0]) % found.shape[1]]
        return found
    if (twin := _RENAMED_AGENT.sub(r"\1.", name)) in arrays:
        return arrays[twin]
    runs = len(arrays["steps"])
    if (match := _SCALING.search(name)) and match[1] in legacy.get("scalings", {}):
        return np.full((runs, *shape), legacy["scalings"][match[1]][match[2]], np.float32)
    if is_format_1 and name.endswith(".holdout_size"):
        return np.full(runs, arrays[name.removesuffix("_size")].shape[1], np.int32)
    shared = name.removesuffix(".terms.listener_loss") + ".average_reward"
    return arrays.get(shared) if is_format_1 else None  # Both agents had one baseline.


def trials(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A dictionary had no gains, and with gains of 1 it has the score that was stored.

    Episodes had one delay, no names for their actions, and nobody who was absent.
    """
    if "episode_action" in arrays:
        steps = arrays["episode_is_playing"].any(axis=2).sum(axis=1)
        names = arrays["episode_action"][0].astype(str)
        former = {
            "episode_delay": np.array(1),
            "episode_steps": steps,
            "episode_action_names": names,
        }
        arrays = former | arrays
    if "dictionary_entries" not in arrays:
        return arrays
    return {"dictionary_gains": np.ones(len(arrays["dictionary_entries"]))} | arrays


def check_meanings(
    legacy: Mapping[str, Any], jobs: Sequence[Job], stored: Callable[[int], Any]
) -> None:
    """Refuses other objects. `stored` gives a setting's from its language, or else None."""
    digests = legacy.get("provenance", {}).get("data", [])
    for index, job in enumerate(jobs):
        if not (now := job.inputs.digests().get("meanings()")):
            continue
        if index < len(digests):
            was = digests[index].get("meanings", now)
        else:  # Format 1 has no digests.
            was = now if (meanings := stored(index)) is None else digest(meanings)
        if was != now:
            raise Error("meanings() gives other data now than its runs were trained on.")


def check_code(legacy: Mapping[str, Any], jobs: Sequence[Job]) -> None:
    """Refuses what the `provenance` of formats 2 and 3 can tell to be another experiment.

    Its digests of code have a form that emjax no longer makes, so that code is trusted once.
    """
    if not (stored := legacy.get("provenance")):
        return
    if changed := changed_hooks(legacy, jobs[0]):
        how = "with" if changed[0] in stored["overrides"] else "without"
        raise Error(f"it was made by a class {how} its own {changed[0]}(). {_REMEDY}")
    for data, job in zip(stored["data"], jobs, strict=False):
        if (now := job.inputs.digests().get("arrays()")) and now != data.get("arrays"):
            raise Error("arrays() gives other data now than its runs were trained on.")


def changed_hooks(legacy: Mapping[str, Any], job: Job) -> list[str]:
    """The hooks that the class had then and has not now, or the other way round."""
    had = legacy.get("provenance", {}).get("overrides")
    return [] if had is None else sorted(set(had) ^ (job.code.hooks().keys() - {"__post_init__"}))
