"""Makes the sweep in a work directory again, from its manifest and its experiment's class."""

import dataclasses
from typing import Any

from emjax.authoring import groups, splitting
from emjax.authoring.assembly import assemble, prepared
from emjax.authoring.experiment import Experiment
from emjax.authoring.grids import points_of
from emjax.authoring.learner import learner_of, words_of
from emjax.authoring.one_round import OneRound
from emjax.games.splits import USUAL_SHARE
from emjax.store import migrations
from emjax.store.manifest import VERSION, Manifest
from emjax.support.settings import refuse_unknown, specs_of
from emjax.sweep.grid import Sweep


def stored_sweep(manifest: Manifest, kind: type[Experiment], **unstored: Any) -> Sweep:
    """The sweep of a manifest, whose jobs have the settings that really trained its runs.

    `unstored` has values for settings that no manifest keeps, such as the folder of datasets.
    """
    points = _stated_points(manifest, kind)
    if unstored:
        refuse_unknown(unstored, specs_of(kind))
        points = [dataclasses.replace(point, **unstored) for point in points]
    if migrations.is_up_to_0_3(manifest.library_versions):
        points = list(map(_as_trained, points))
    return Sweep(tuple(map(assemble, points)), manifest.seeds)


def _stated_points(manifest: Manifest, kind: type[Experiment]) -> list[Experiment]:
    specs = specs_of(kind)

    def present(stored: dict[str, Any]) -> dict[str, Any]:
        if manifest.version == VERSION:
            return stored
        return migrations.settings(stored, specs, manifest.settings)

    refuse_unknown(manifest.attachments, specs)
    attached = {n: [specs[n].restore(**x)] for n, x in manifest.attachments.items()}  # type: ignore[misc]
    axes = migrations.missing_settings(specs) | present(manifest.settings) | attached
    if manifest.cases is None:
        return points_of(kind, [axes])
    refuse_unknown(axes, specs)
    shared = {name: values[0] for name, values in axes.items()}
    return [kind(**shared | present(case)) for case in manifest.cases]


def _as_trained(point: Experiment) -> Experiment:
    """Up to 0.3.0, three kinds of setting were not used as they were recorded."""
    copy, _ = prepared(point)
    changes = _former_holdout(copy) | _former_horizon(copy) | _former_names(copy)
    kept = {name: value for name, value in changes.items() if name in specs_of(type(point))}
    return dataclasses.replace(point, **kept) if kept else point


def _former_holdout(point: Experiment) -> dict[str, Any]:
    """The flags did not reach rules that a hook made from scratch."""
    if not isinstance(point, OneRound) or (source := point.object_source()).has_own_split:
        return {}
    rules, changes = point.rules().one_round, dict[str, Any]()
    is_moved = splitting.with_holdout(rules, point, source).holdout != rules.holdout
    if is_moved and source.sampling.kind in ("combinations", "none"):
        changes["holdout"] = "random"
    if rules.holdout is None:
        size = round(USUAL_SHARE * source.count)
        changes |= {"holdout_fraction": USUAL_SHARE, "holdout_size": size}
    return changes


def _former_horizon(point: Any) -> dict[str, Any]:
    """The default was the environment's `max_steps`, even where an episode has one step more."""
    if not point.rules().has_episodes or getattr(point, "horizon", None) != 0:
        return {}
    adapter = point.rules().adapter
    stated = getattr(adapter.environment, "max_steps", adapter.max_steps)
    return {} if stated == adapter.max_steps else {"horizon": stated}


def _former_names(point: Experiment) -> dict[str, Any]:
    """In --freeze and --init_agents, a role stood for all that its agent plays."""
    changes = {}
    for flag in ("freeze", "init_agents") if isinstance(point, groups.StartingPoint) else ():
        if (value := getattr(point, flag)) not in ("none", "both"):
            cast, words = learner_of(point).cast, words_of(value)
            if cast.partly_named(words):
                changes[flag] = "+".join(sorted(cast.names_of(words)))
    return changes
