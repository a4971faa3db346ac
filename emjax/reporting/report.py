"""One page on what sweeps have written. It needs no dataset."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from emjax.reporting import (
    attention,
    choosing,
    chosen,
    comparisons,
    curves,
    dictionaries,
    episodes,
    example_episode,
    languages,
    page,
    populations,
    scores,
    style,
)
from emjax.reporting.finding import finding
from emjax.reporting.options import ReportOptions
from emjax.reporting.page import Finding, Picture, Section
from emjax.reporting.results import BaseResults
from emjax.reporting.study import FEW_DRAWN, MOST_DRAWN, Condition, StoredRun, Study
from emjax.reporting.tables import Table
from emjax.support.errors import Error
from emjax.support.terminal import count, say

_MOST_LANGUAGES = 24


def write(results: list[BaseResults], options: ReportOptions, own: Mapping[str, Any]) -> Path:
    """The report on `results`, with a user's `own` figures besides those of the experiments."""
    studies, folder = [each._study for each in results], results[0].workdir
    seeds = {seed for study in studies for c in study.conditions for seed in c.seeds}
    if options.seed not in {-1, *seeds}:
        raise Error(
            f"--seed={options.seed} is in no sweep: they have {min(seeds)} to {max(seeds)}."
        )
    options.check_columns([study.layout for study in studies])

    say("Drawing the report")
    sections = (
        Section(
            study.columns.name,
            _prefixed(
                f"{study.columns.name.replace(' ', '_')}_" if len(studies) > 1 else "",
                _blocks(each, options, own),
            ),
        )
        for each, study in zip(results, studies, strict=True)
    )
    with style.applied():
        page.write(folder / "report.html", "emjax report", sections)
    return folder / "report.html"


def closing_lines(results: BaseResults, options: ReportOptions) -> str:
    """Writes the report on one sweep, and gives what its command prints at the end."""
    path, study = write([results], options, {}), results._study
    compared = comparisons.excerpt(study, options.compared(study.layout))
    parts = compared, dictionaries.excerpt(study), "\n".join(episodes.verdicts(study))
    return "".join(f"\n{part}\n" for part in parts if part) + f"\nReport: {path}"


def _prefixed(prefix: str, blocks: Iterable[Any]) -> Iterator[Any]:
    """Keeps the files of different runs, or experiments, apart."""
    for block in blocks:
        if isinstance(block, Section):
            yield block._replace(blocks=_prefixed(prefix, block.blocks))
        else:
            yield block if isinstance(block, str) else block._replace(name=prefix + block.name)


def _blocks(
    whole: BaseResults, options: ReportOptions, own: Mapping[str, Any]
) -> Iterator[Section | str]:
    study = whole._study
    conditions = study.conditions
    planned = [condition for condition in conditions if not condition.is_overtaken]
    runs, waiting = sum(len(c.seeds) for c in planned), sum(c.unfinished for c in planned)
    alike = study.up_to(common := choosing.common_generation(study.rows, study.varied))
    yield from map(Finding, finding(alike))
    yield (
        f"This report is on {count(runs, 'run')} in {count(len(planned), 'setting')}, from "
        f"{', '.join(study.workdirs.values())}."
    )
    if waiting:
        yield f"Unfinished: {waiting:,} of these runs have yet to end, and are shown as last saved."
    if len(conditions) > MOST_DRAWN:
        yield f"Figures of each setting show {FEW_DRAWN} of them, evenly spaced in the grid."
    fixed = {
        f"--{name}={value}": None
        for condition in conditions
        for name, value in condition.settings.items()
        if name not in (*study.varied, "experiment") and value is not None
    }
    yield Section("Settings that do not vary", [" ".join(fixed)], folded=True)
    if common:
        yield f"Some chains lag behind others, so all are compared in generation {common}."

    def results() -> Iterator[Table | Picture]:
        """All seeds come before any selection of them."""
        summaries, boxes = scores.summaries(study), scores.box_plots(alike)
        for source in (summaries, boxes, summaries, boxes):
            if block := next(source, None):
                yield block

    yield Section("The best setting", scores.chosen(alike))
    yield Section("Results", results())
    yield Section("Does anyone listen?", episodes.verdicts(study))
    found = whole._of_study(alike, whole.workdir)
    yield Section("Your figures", chosen.own_figures(alike, found, own))
    yield Section("Results by setting", chosen.plots(alike, found, options))
    yield Section("Comparisons", comparisons.comparisons(alike, options.compared(study.layout)))
    yield Section("Learning", curves.learning(study))
    yield Section("Generations", curves.generations(study))
    yield Section("Populations", populations.series(alike))
    if options.cross_play:
        yield Section("Cross-play", populations.between_runs(study))
    yield Section("Attention", attention.over_seeds(alike))
    yield Section("Languages", _languages(study, options))


def _languages(study: Study, options: ReportOptions) -> Iterator[Section | str]:
    shown = [
        (condition, min(runs, key=lambda trained: trained.row["seed"]))
        for condition in study.conditions
        if (runs := [t for t in condition.ok() if options.seed in (-1, t.row["seed"])])
    ]
    available = len(shown)
    if options.languages == -1:
        drawn = set(study.drawn())
        shown = [pair for pair in shown if pair[0] in drawn][:_MOST_LANGUAGES]
    else:
        shown = shown[: options.languages]
    if len(shown) < available:
        yield f"{len(shown)} of {available} settings are shown. --languages raises that."
    for condition, trained in shown:
        seed, generation = trained.row["seed"], condition.generation
        title = (
            f"{condition.label}: seed {seed}" + f", generation {generation}" * study.generational
        )
        blocks = _prefixed(f"setting{condition.number}_seed{seed}_", _of_run(condition, trained))
        yield Section(title, blocks, folded=available > 4)


def _of_run(condition: Condition, trained: StoredRun) -> Iterator[Table | Picture | str]:
    trials = trained.outcome.trials()
    is_episodic = "episode_action" in trials
    if is_episodic:
        yield from example_episode.of_run(condition, trials)
    if not trained.outcome.has_language():
        yield "This run's file in languages/ is missing. The sweep's command rebuilds it."
    elif not is_episodic or "episode_meaning" in trials:
        yield languages.language(condition, trained)
    if not trials and condition.settings["steps"] is not None:
        yield "This run's file in trials/ is missing. The sweep's command rebuilds it."
    yield from dictionaries.of_run(condition, trials)
    yield from languages.example_rounds(condition, trials)
    yield from attention.of_run(condition, trials)
