"""`emjax.report`: one page on what sweeps have written. It needs no dataset."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emjax import files
from emjax.errors import Error
from emjax.reporting import attention, comparisons, curves, languages, page, scores, style
from emjax.reporting.page import Picture, Section, Table
from emjax.reporting.study import MOST_DRAWN, Condition, Study, Trained, read_studies
from emjax.settings import Settings, setting
from emjax.terminal import count, say


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Settings):
    seed: int = setting(
        -1, "The seed whose languages are shown. -1 means each setting's first.", least=-1
    )
    languages: int = setting(24, "The most settings whose language is shown.")


def report(*workdirs: str | os.PathLike[str], **options: Any) -> Path:
    """Writes report.html, and its figures and tables in report/, into the first of `workdirs`.

    Args:
        *workdirs: of sweeps, finished or not. Those of one experiment are compared.
        **options: the command's flags, `seed` and `languages`.
    """
    chosen = ReportOptions(**options)
    if not workdirs:
        raise Error("Give a work directory.")
    studies = read_studies(workdirs)
    seeds = {seed for study in studies for c in study.conditions for seed in c.seeds}
    if chosen.seed not in {-1, *seeds}:
        raise Error(f"--seed={chosen.seed} is in no sweep: they have {min(seeds)} to {max(seeds)}.")

    say("Drawing the report")
    path = files.locate(workdirs[0]) / "report.html"
    sections = (
        Section(
            study.experiment.name,
            _prefixed(f"{study.experiment.name}_" * (len(studies) > 1), _blocks(study, chosen)),
        )
        for study in studies
    )
    with style.applied():
        page.write(path, "emjax report", sections)
    return path


def _prefixed(prefix: str, blocks: Iterable[Any]) -> Iterator[Any]:
    """Keeps the files of different runs, or experiments, apart."""
    for block in blocks:
        if isinstance(block, Section):
            yield block._replace(blocks=_prefixed(prefix, block.blocks))
        else:
            yield block if isinstance(block, str) else block._replace(name=prefix + block.name)


def _blocks(study: Study, options: ReportOptions) -> Iterator[Section | str]:
    conditions = study.conditions
    runs, waiting = sum(len(c.seeds) for c in conditions), sum(c.unfinished for c in conditions)
    yield (
        f"{count(runs, 'run')} in {count(len(conditions), 'setting')}, from "
        f"{', '.join(study.workdirs)}."
    )
    if waiting:
        yield f"Unfinished: {waiting:,} of these runs. What follows is what has been saved so far."
    if len(conditions) > MOST_DRAWN:
        yield f"Figures show the first {MOST_DRAWN} settings."
    fixed = {
        f"--{name}={value}": None
        for condition in conditions
        for name, value in condition.settings.items()
        if name not in study.varied and value is not None
    }
    yield Section("Settings that do not vary", [" ".join(fixed)], folded=True)

    def results() -> Iterator[Table | Picture]:
        """All seeds come before any selection of them."""
        summaries, boxes = scores.summaries(study), scores.box_plots(study)
        for source in (summaries, boxes, summaries, boxes):
            if block := next(source, None):
                yield block

    yield Section("Results", results())
    yield Section("Comparisons", comparisons.comparisons(study))
    yield Section("Learning", curves.learning(study))
    yield Section("Generations", curves.generations(study))
    yield Section("Attention", attention.over_seeds(study))
    yield Section("Languages", _languages(study, options))


def _languages(study: Study, options: ReportOptions) -> Iterator[Section | str]:
    shown = [
        (index, condition, min(runs, key=lambda trained: trained.row["seed"]))
        for index, condition in enumerate(study.conditions)
        if (runs := [t for t in condition.ok() if options.seed in (-1, t.row["seed"])])
    ]
    if len(shown) > options.languages:
        yield f"{options.languages} of {len(shown)} settings are shown. --languages raises that."
    for index, condition, trained in shown[: options.languages]:
        seed, generation = trained.row["seed"], condition.generation
        title = (
            f"{condition.label}: seed {seed}" + f", generation {generation}" * study.generational
        )
        blocks = _prefixed(f"setting{index}_seed{seed}_", _of_run(condition, trained))
        yield Section(title, blocks, folded=len(shown) > 4)


def _of_run(condition: Condition, trained: Trained) -> Iterator[Table | Picture]:
    trials = trained.outcome.trials()
    yield languages.language(condition.point, trained)
    yield from languages.example_rounds(condition.point, trials)
    yield from attention.of_run(condition.point, trials)
