"""All that emjax knows of older work directories. Nothing here changes a file.

docs/formats.md lists the versions. The next command that trains in an older directory writes its
sweep.json in the present one. Its other files stay as they are, and are read through these.
"""

import dataclasses
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment, built_in_base, users_classes
from emjax.games.rules import USUAL_SHARE
from emjax.settings import own_fields

FIRST_RELEASE = "0.1.0"
"""The version of emjax that wrote formats 1 to 3, whose results do not name it."""

UP_TO_0_3 = (FIRST_RELEASE, "0.2.0", "0.3.0")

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
}
# Two games now fit these to their estimator. The first release had the defaults of their classes.
_FITTED_SINCE = dict.fromkeys(
    ("referential", "reconstruction"),
    (
        *("link", "samples", "speaker_reward", "entropy_cooling_steps", "entropy_weight"),
        *("learning_rate", "batch_size"),
    ),
)
# The fields that an experiment's class had, where those were more than its stored settings.
_WITH_UNSTORED = {
    "zipf_exponent": ["zipf_exponent", "meaning", "ignore", "encoding"],
    "data_seed": ["data_dir", "data_seed"],
}
# These hold a set of objects. Format 1 gave them less room where meanings repeat.
_SETS = re.compile(r"\.(split\.train\.rows|split\.holdout|lesson\.rows\.\d|exam)$")
_SCALING = re.compile(r"\.scalings\.(\w+)\.(mean|deviation)$")
# In episodes, an agent that got its network's name from its place could share another's weights.
_RENAMED_AGENT = re.compile(r"^(learner\.(params|opt_state)\.agent_\d+)_\.")
_REMEDY = 'If it really trains as it did, delete "provenance" from its sweep.json.'


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of a sweep.json of any version, with the fields of the present one."""
    if stored["version"] >= 4:
        return stored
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
            "fields": [x for name in stored["settings"] for x in _WITH_UNSTORED.get(name, [name])],
        },
    }


def carried_on(legacy: Mapping[str, Any]) -> dict[str, Any]:
    """What an older directory's manifest keeps once it has fingerprints."""
    return {name: legacy[name] for name in ("scalings", "begun_by") if legacy.get(name)}


def former_defaults(experiment: type[Experiment], legacy: Callable[[], Any]) -> dict[str, Any]:
    """What a command leaves unsaid when it goes on with the sweep that has this `legacy`."""
    names = _FITTED_SINCE.get(getattr(built_in_base(experiment), "name", ""), ())
    if not (names and legacy().get("begun_by")):
        return {}
    return {name: experiment.specs()[name].default for name in names}


def settings(
    stored: Mapping[str, Any], experiment: type[Experiment], known: Mapping[str, Any]
) -> dict[str, Any]:
    """Some `stored` settings of a sweep that has all those in `known`, by their present names.

    A user's setting could once have one of emjax's names. The class now calls it `own_NAME`.
    """
    specs, built_in = experiment.specs(), built_in_base(experiment).specs()
    renamed = [x for x in stored if f"own_{x}" in specs and f"own_{x}" not in known]
    # A name that the first release had too was the built-in setting as well.
    gone = [x for x in renamed if x in _BEFORE_THE_SETTING or x not in built_in]
    kept = {name: value for name, value in stored.items() if name not in gone}
    return kept | {f"own_{name}": stored[name] for name in renamed}


def missing_settings(experiment: type[Experiment]) -> dict[str, list[Any]]:
    """The values of the built-in settings that an older sweep.json may lack."""
    built_in = built_in_base(experiment).specs()
    return {name: [value] for name, value in _BEFORE_THE_SETTING.items() if name in built_in}


def as_trained(point: Any, library_versions: list[dict[str, str]]) -> Any:
    """`point` with the settings that really trained it. Up to 0.3.0, some were not as recorded."""
    if any(x.get("emjax", FIRST_RELEASE) not in UP_TO_0_3 for x in library_versions):
        return point
    changes = _former_holdout(point) | _former_horizon(point)
    for flag in ("freeze", "init_agents"):  # A role stood for all that its agent plays.
        if (value := getattr(point, flag, "none")) not in ("none", "both"):
            cast, words = point._learner().cast, [word.strip() for word in value.split("+")]
            if cast.partly_named(words):
                changes[flag] = "+".join(sorted(cast.names_of(words)))
    return dataclasses.replace(point, **changes) if changes else point


def _former_holdout(point: Any) -> dict[str, Any]:
    """The flags did not reach a user's own rules."""
    if "rules" not in point.replaced_parts() or "split" in point.replaced_parts():
        return {}
    own, changes = point.rules().holdout, dict[str, Any]()
    if point._source.sampling.kind in ("combinations", "none") and own != point._rules().holdout:
        changes["holdout"] = "random"
    if own is USUAL_SHARE:
        changes |= {
            "holdout_fraction": own,
            "holdout_size": round(own * point._source.count),
        }
    return {name: value for name, value in changes.items() if name in point.specs()}


def _former_horizon(point: Any) -> dict[str, Any]:
    """The default was the environment's `max_steps`, even where an episode has one step more."""
    if getattr(point, "horizon", None) != 0 or "horizon" not in built_in_base(type(point)).specs():
        return {}
    adapter = point._adapter()
    stated = getattr(adapter.environment, "max_steps", adapter.max_steps)
    return {} if stated == adapter.max_steps else {"horizon": stated}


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
    """A dictionary had no gains. With gains of 1, it has the score that was stored."""
    if "dictionary_entries" not in arrays:
        return arrays
    return {"dictionary_gains": np.ones(len(arrays["dictionary_entries"]))} | arrays


def check_meanings(
    legacy: Mapping[str, Any], points: tuple[Experiment, ...], stored: Callable[[int], Any]
) -> None:
    """Refuses other objects. `stored` gives a setting's from its language, or else None."""
    digests = legacy.get("provenance", {}).get("data", [])
    for index, point in enumerate(points):
        if not (now := point.data_digests().get("meanings")):
            continue
        if index < len(digests):
            was = digests[index].get("meanings", now)
        else:  # Format 1 has no digests.
            was = now if (meanings := stored(index)) is None else digest(meanings)
        if was != now:
            raise Error("meanings() gives other data now than its runs were trained on.")


def check_code(legacy: Mapping[str, Any], points: tuple[Experiment, ...]) -> None:
    """Refuses what the `provenance` of formats 2 and 3 can tell to be another experiment."""
    if not (stored := legacy.get("provenance")):
        return
    if changed := sorted(set(stored["overrides"]) ^ set(points[0].replaced_parts())):
        how = "with" if changed[0] in stored["overrides"] else "without"
        raise Error(f"it was made by a class {how} its own {changed[0]}(). {_REMEDY}")
    for index, (data, point) in enumerate(zip(stored["data"], points, strict=False)):
        if data.get("arrays") != point.data_digests().get("arrays"):
            raise Error("arrays() gives other data now than its runs were trained on.")
        check_parts(legacy, index, point, stored["parts"][index])
    # Bytecode can only be compared under the same version of Python.
    tagged = (code.split() for code in stored["code"])
    ran = {code for tag, code in tagged if tag == sys.implementation.cache_tag}
    parts: Mapping[str, str] = next(iter(stored["parts"]), {})
    if not ran <= _digests_of_methods(points[0], parts, legacy["fields"]):
        raise Error(f"the code of its class has changed since it was trained. {_REMEDY}")


def check_parts(
    legacy: Mapping[str, Any], setting: int, point: Experiment, names: Collection[str]
) -> None:
    """Refuses a game, an agent or a channel among `names` with another class or other fields."""
    stored = legacy.get("provenance")
    for name, was in stored["parts"][setting].items() if stored else ():
        part = getattr(point, name)()
        if name in names and was != digest([type(part).__name__, _declared(part)]):
            raise Error(f"{name}() gives another {name} now than it did. {_REMEDY}")


def fits(legacy: Mapping[str, Any], points: tuple[Experiment, ...]) -> bool:
    """Whether `check_code` has nothing against these points."""
    try:
        check_code(legacy, points)
    except Error:
        return False
    return True


def _users(kind: type) -> list[type]:
    return [each for each in users_classes(kind) if not each.__module__.startswith("flax.")]


def _declared(part: Any) -> dict[str, Any]:
    """The fields that the user declared, of a game, an agent or a channel."""
    names = (x for each in _users(type(part)) for x in own_fields(each))
    values = {name: getattr(part, name, None) for name in names if name not in ("parent", "name")}
    return {name: _declared(x) if hasattr(x, "clone") else x for name, x in values.items()}


def _digests_of_methods(point: Experiment, parts: Mapping[str, str], fields: list[str]) -> set[str]:
    """Those that the class would have had, with or without each hook that only observes."""

    def methods(kind: type) -> dict[str, Any]:
        found = {}
        for name, method in vars(kind).items():
            for inner in ("fget", "func", "__func__"):
                method = getattr(method, inner, method)
            if callable(method) and name not in ("__init__", "__repr__", "__eq__", "__hash__"):
                found[name] = getattr(inspect.unwrap(method), "__code__", None)
        return {name: code for name, code in found.items() if code}

    def with_old_fields(name: str, code: Any) -> Any:
        """A frozen dataclass has two methods that list its fields, and emjax has gained some."""
        if name not in ("__setattr__", "__delattr__"):
            return code
        old = (
            tuple(n for n in fields if n in x) if isinstance(x, tuple) else x
            for x in code.co_consts
        )
        return code.replace(co_consts=tuple(old))

    own = [
        {n: with_old_fields(n, x) for n, x in methods(kind).items()} for kind in _users(type(point))
    ]
    others = [methods(x) for name in parts for x in _users(type(getattr(point, name)()))]
    choices = itertools.product(
        *((name, None) for name in ("curves", "metrics", "scores", "figures"))
    )
    return {
        digest([{n: x for n, x in each.items() if n not in added} for each in own] + others)
        for added in choices
    }
