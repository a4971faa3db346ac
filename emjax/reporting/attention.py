"""The report's view of attention: the figures and tables of Ri et al. (2023), §4.2 and §4.3."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from emjax.analysis import attention
from emjax.analysis.statistics import estimate
from emjax.reporting import style
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition, Study
from emjax.reporting.tables import Table

Trials = dict[str, np.ndarray]

_AGENTS = ("speaker", "listener")
_BINS = np.linspace(0, 1, 21)
_NEAR = 0.1  # to 0 or 1
_MOST_TICKS = 60


def _attending(trials: Trials) -> list[str]:
    """An agent without attention has a single part to attend to."""
    return [a for a in _AGENTS if np.shape(trials.get(f"{a}_attention", [0]))[-1] > 1]


def _concept_names(condition: Condition, trials: Trials) -> list[str]:
    attributes, values = condition.legend
    if "boxes" in trials:
        return list(attributes)
    return [f"{name}: {x}" for name, own in zip(attributes, values, strict=True) for x in own]


def _counts(condition: Condition, trials: Trials, agent: str) -> np.ndarray:
    weights = trials[f"{agent}_attention"]
    if "boxes" in trials:
        concepts = attention.concepts_by_box(weights, trials["classes"], trials["boxes"])
    else:
        offsets = np.cumsum([0, *map(len, condition.legend.values)])[:-1]
        concepts = attention.concepts_by_weight(weights, trials["meaning"] + offsets)
    # A user's own speaker may have another vocabulary than the flag's.
    vocab = max(condition.settings["vocab_size"] or 0, trials["message"].max() + 1)
    size = vocab, len(_concept_names(condition, trials))
    return attention.symbol_concept_counts(trials["message"], concepts, *size)


def _tested(trials: Trials) -> np.ndarray:
    """True for the held-out rounds, or for all the rounds of a run that holds nothing out."""
    return trials["holdout"] | ~trials["holdout"].any()


def _tested_success(trials: Trials, classes: list[str]) -> dict[str, float]:
    held = _tested(trials)
    return attention.success_by_class(trials["message"][held], trials["success"][held], classes)


class Digest(NamedTuple):
    """What the figures over all seeds need of one run."""

    weights: dict[str, np.ndarray]  # a histogram for each agent that attends
    discrepancy: dict[str, np.ndarray]  # a histogram for successes and one for failures
    numbers: dict[str, float]


def digest_of(condition: Condition, trials: Trials) -> Digest:
    agents, digest = _attending(trials), Digest({}, {}, {})
    for agent in agents:
        weights = trials[f"{agent}_attention"]
        digest.weights[agent] = np.histogram(weights.clip(0, 1), _BINS)[0]
        digest.numbers[agent] = float(np.mean((weights < _NEAR) | (weights > 1 - _NEAR)))
        digest.numbers[f"{agent} peak"] = float(weights.max(axis=-1).mean())
    if len(agents) == 2:
        held = _tested(trials)
        apart = attention.attention_discrepancy(*(trials[f"{a}_attention"][held] for a in agents))
        success = trials["success"][held].astype(float)
        for outcome, chance in (("success", success), ("failure", 1 - success)):
            digest.discrepancy[outcome] = np.histogram(apart, _BINS, weights=chance)[0]
            some = chance.sum() > 1e-4
            digest.numbers[outcome] = float(np.average(apart, weights=chance)) if some else math.nan
        digest.numbers["gap"] = digest.numbers["failure"] - digest.numbers["success"]
    if "unnamed_parts" in trials:
        return digest
    counts = _counts(condition, trials, agents[0])
    classes = attention.classify_symbols(counts)
    digest.numbers.update({f"{kind} symbols": classes.count(kind) for kind in attention.CLASSES})
    digest.numbers["synonyms"] = sum(map(len, attention.synonyms(counts).values()))
    digest.numbers.update(_tested_success(trials, classes))
    return digest


def over_seeds(study: Study) -> Iterator[Table | Picture]:
    digests: dict[Condition, list[Digest]] = {}
    for condition in study.drawn(lambda c: c.settings.get("attention", "none") != "none"):
        for trained in condition.ok():
            if _attending(trials := trained.outcome.trials()):
                digests.setdefault(condition, []).append(digest_of(condition, trials))
    if not digests:
        return

    def table(name: str, caption: str, columns: dict[str, str]) -> Table:
        rows = [
            [
                c.label,
                *(estimate([d.numbers.get(k, math.nan) for d in own]) for k in columns),
            ]
            for c, own in digests.items()
        ]
        caption += " Each cell is the mean over seeds, with its 95% interval."
        return Table(name, caption, [", ".join(study.varied), *columns.values()], rows)

    side = "held-out" if study.held_out == study.columns.held_out else "training"
    weights = {c.label: [d.weights for d in own] for c, own in digests.items()}
    yield Picture(
        "attention_weights",
        "This is the distribution of attention weights over all seeds. A weight near 1 means that "
        "an agent looks at just one part of the object.",
        _histograms(weights, "Attention weight", "Share of weights"),
    )
    yield table(
        "attention_focus",
        f"This is the share of weights within {_NEAR} of 0 or 1, and a symbol's largest weight. "
        "Over many patches even uniform weights are near 0, so there the second says more.",
        {a: f"Near 0 or 1, {a}" for a in _AGENTS} | {f"{a} peak": f"Largest, {a}" for a in _AGENTS},
    )
    both = {
        c.label: [d.discrepancy for d in own] for c, own in digests.items() if own[0].discrepancy
    }
    if both:
        yield Picture(
            "discrepancy",
            f"The discrepancy is how far apart the two agents look in a {side} round. It is drawn "
            "over all seeds, and the shares of the successes and of the failures each sum to 1.",
            _histograms(both, "Attention discrepancy (bits)", "Share of rounds"),
        )
        yield table(
            "discrepancy_means",
            f"This is how far apart the two agents look in {side} rounds, in bits.",
            {"success": "Successes", "failure": "Failures", "gap": "Failures less successes"},
        )
    if not any("synonyms" in own[0].numbers for own in digests.values()):
        return
    yield table(
        "symbol_classes",
        "The number of symbols in each class, by the speaker's attention if it has any, and the "
        f"success of {side} rounds that use such a symbol.",
        {f"{kind} symbols": kind.capitalize() for kind in attention.CLASSES}
        | {"synonyms": "With a synonym"}
        | {kind: f"Success, {kind}" for kind in attention.CLASSES},
    )


def _histograms(panels: dict[str, list[dict[str, np.ndarray]]], x_label: str, y_label: str) -> Any:
    size = (3.2, 2.0) if len(panels) < 3 else (2.2, 1.7)
    figure, axes = style.panels(len(panels), 4, size)
    for ax, (title, runs) in zip(axes, panels.items(), strict=True):
        for name in runs[0]:
            second = name in ("listener", "failure")
            total = np.sum([run[name] for run in runs], axis=0)
            look = {"color": style.COLORS[second], "linestyle": style.DASHES[second]}
            ax.stairs(total / (total.sum() or 1), _BINS, linewidth=1.2, label=name, **look)
        ax.set(title=style.wrapped(title) * (len(panels) > 1), xlabel=x_label, ylabel=y_label)
    found = style.legend_entries(axes)
    figure.legend(found.values(), found, loc="outside upper center", ncols=2)
    return figure


def of_run(condition: Condition, trials: Trials) -> Iterator[Table | Picture]:
    if not (agents := _attending(trials)):
        return
    if "unnamed_parts" not in trials:
        yield from _concepts(condition, trials, agents)
    if "images" in trials:
        side = "held-out" if trials["holdout"].any() else "training"
        yield Picture(
            "attention_maps",
            f"Each map shows where an agent looks in a {side} image, for one symbol. Both agents "
            "see the speaker's image here, and each map is scaled to its own largest weight.",
            _over_images(trials, agents),
        )


def _concepts(condition: Condition, trials: Trials, agents: list[str]) -> Iterator[Table | Picture]:
    names, counts = (
        _concept_names(condition, trials),
        {a: _counts(condition, trials, a) for a in agents},
    )
    rule = "holds its weights' centre of gravity" if "boxes" in trials else "has its largest weight"
    yield Picture(
        "symbol_maps",
        f"A symbol goes with the concept that {rule}. A darker cell is a more frequent pair.",
        _maps(counts, [*names, "none"] if "boxes" in trials else names),
    )
    yield _symbols(trials, counts[agents[0]], names, agents[0])


def _symbols(trials: Trials, counts: np.ndarray, names: list[str], agent: str) -> Table:
    classes, rows = attention.classify_symbols(counts), []
    alike = {symbol: group for group in attention.synonyms(counts).values() for symbol in group}
    for symbol in np.flatnonzero(counts.any(axis=1)).tolist():
        uses = counts[symbol].sum()
        common = Counter(dict(zip([*names, "none"], counts[symbol], strict=True))).most_common(3)
        success = trials["success"][_tested(trials) & (trials["message"] == symbol).any(axis=1)]
        rows.append(
            [
                *(symbol, classes[symbol], uses),
                "; ".join(f"{name} ({n / uses:.0%})" for name, n in common if n),
                " ".join(str(other) for other in alike.get(symbol, ()) if other != symbol),
                f"{success.mean():.3f}" if len(success) else None,
            ]
        )
    side = "Held-out" if trials["holdout"].any() else "Training"
    headers = ["Symbol", "Class", "Uses", "Commonest concepts", "Synonyms", f"{side} success"]
    caption = f"Each row says what a symbol stands for, going by where the {agent} looks."
    return Table("symbols", caption, headers, rows)


def _maps(counts: dict[str, np.ndarray], names: list[str]) -> Any:
    used = np.flatnonzero(next(iter(counts.values())).any(axis=1))
    labels = [style.short(name) for name in names]
    size = 0.3 + 0.16 * min(max(len(used), 8), _MOST_TICKS), 0.15 * min(len(names), _MOST_TICKS)
    figure, axes = style.panels(len(counts), 2, size, (1.3 + 0.06 * max(map(len, labels)), 1.0))
    x, y = (slice(None, None, math.ceil(len(own) / _MOST_TICKS)) for own in (used, names))
    for ax, (agent, own) in zip(axes, counts.items(), strict=True):
        shares = own[used] / own[used].sum(axis=1, keepdims=True)
        image = ax.imshow(shares.T[: len(names)], "Blues", vmin=0, vmax=1, aspect="auto")
        ax.set_xticks(range(len(used))[x], used[x], fontsize=7)
        ax.set_yticks(range(len(names))[y], [text * (ax is axes[0]) for text in labels[y]])
        ax.set(title=agent.capitalize(), xlabel="Symbol", ylabel="Concept" * (ax is axes[0]))
    figure.colorbar(image, ax=axes, label="Share of the symbol's uses")
    return figure


def _over_images(trials: Trials, agents: list[str]) -> Any:
    images = trials["images"]
    views = [(agent, t) for agent in agents for t in range(min(4, trials["message"].shape[1]))]
    rows = [None, *views]
    figure, axes = style.panels(len(rows) * len(images), len(images), (1.15, 1.3), (0.3, 0.2))
    for ax, (row, column) in zip(axes, np.ndindex(len(rows), len(images)), strict=True):
        trial, side = column - len(images), len(images[column])  # they are of the last trials
        ax.imshow(images[column], "gray", extent=(0, side, side, 0))
        title, name = f"success {trials['success'][trial]:.0%}", "Image"
        if view := rows[row]:
            agent, t = view
            weights = trials[f"{agent}_attention"][trial, t]
            grid = weights.reshape(math.isqrt(len(weights)), -1)
            ax.imshow(grid, "inferno", vmin=0, alpha=0.6, extent=(0, side, side, 0))
            title, name = f"symbol {trials['message'][trial, t]}", f"{agent.capitalize()}, {t + 1}"
        ax.set(xticks=[], yticks=[], title=title, ylabel=name * (column == 0))
    return figure
