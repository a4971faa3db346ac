"""`emjax.export` and its command, which gather the files of an export."""

import functools
import importlib.util
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jinja2
import numpy as np
import safetensors.numpy

from emjax import __version__
from emjax.api.exporting import folder as folders
from emjax.api.exporting import guide
from emjax.api.exporting.calls import calls_in
from emjax.api.exporting.corpus import corpus as corpus_of
from emjax.api.exporting.functions import functions_of
from emjax.api.exporting.page import UnplayableError, game_for_people
from emjax.api.loading import StoredAgents, find
from emjax.api.trained import agents_of
from emjax.learners.play import Agents, check_can_sample
from emjax.learners.protocol import generation_ends
from emjax.store import ancestry
from emjax.store.naming import as_arrays
from emjax.store.outcome import as_lines
from emjax.support import files, paths
from emjax.support.errors import Error
from emjax.support.escaping import printable
from emjax.support.settings import Settings, assignments, setting
from emjax.support.terminal import say

_ARRAYS = "features", "listener_features"


@dataclass(frozen=True, kw_only=True)
class ExportFlags(Settings):
    """The flags of the command."""

    seed: int = setting(-1, "The run's seed, if the sweep has several.", least=-1)
    where: str = setting(
        "",
        "Which run, as in 'attention=both noise=0.1'. Name each setting that the sweep varies. It "
        "may also have generation, step, and in a population the speaker's and listener's numbers.",
    )
    corpus: int = setting(
        0, "The number of sampled messages to write to corpus.jsonl.", most=10_000_000
    )
    script: str = setting(
        "", "The Python file that defines the experiment, if that is not one of emjax's own."
    )
    features: str = setting(
        "",
        "The sweep's --features. The page and the corpus need them, and no work directory"
        " keeps them.",
    )
    listener_features: str = setting("", "The sweep's --listener_features, likewise.")
    data_dir: str = setting("", "The sweep's --data_dir, likewise.")


def export(
    workdir: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    corpus: int = 0,
    **which: Any,
) -> Path:
    """Writes one run's agents into `folder`, in a form that runs with JAX alone.

    Args:
        workdir: a sweep's work directory, which is only read.
        folder: a new or empty folder, or an earlier export, which is replaced.
        corpus: the number of sampled messages to write.
        **which: the run's `seed`, and whatever else `emjax.load` takes. For a sweep on your own
            `features`, give those too, and any `listener_features`. Likewise give a
            `data_dir` that is not the default.
    """
    return _export(workdir, folder, corpus, which)


def _export(
    workdir: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    corpus: int,
    which: dict[str, Any],
) -> Path:
    """`which` is a dict, since a sweep's own settings may have the names of the other arguments."""
    corpus, place = ExportFlags(corpus=corpus).corpus, files.locate(folder)
    earlier = folders.earlier_files(place)
    given = {name: which.pop(name) for name in _ARRAYS if name in which}
    contents = _Export(find(workdir, **which), given).contents(corpus)
    folders.write(place, contents, earlier)
    return place


def command(*operands: str, **given: Any) -> str:
    if len(operands) != 2:
        raise Error("Give a work directory, and then the folder to write. --help says more.")
    flags = ExportFlags(**given)
    if flags.script:
        if not (script := paths.checked(flags.script, "--script")).is_file():
            raise Error(f"--script={flags.script} is no file.")
        sys.path.insert(0, str(script.resolve().parent))
        _import_script(script)
    which: dict[str, Any] = {"seed": flags.seed} if flags.seed >= 0 else {}
    which |= {name: value for name in (*_ARRAYS, "data_dir") if (value := getattr(flags, name))}
    for name, text in assignments("where", flags.where).items():
        is_count = (
            name in ("generation", "step", "speaker", "listener", "seed") and text.isdecimal()
        )
        which[name] = int(text) if is_count else text
    return f"Exported to {_export(operands[0], operands[1], flags.corpus, which)}"


def _import_script(script: Path) -> None:
    """It stays among the modules, since its source is compared with what trained the agents."""
    spec: Any = importlib.util.spec_from_file_location("__emjax_script__", script)
    if spec is None:
        raise Error(f"--script={script} must end in .py.")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


class _Export:
    """Makes the files for some stored agents. It reads their game's data only where it must."""

    def __init__(self, stored: StoredAgents, given: dict[str, Any]) -> None:
        self._stored, self._job, self._state = stored, stored.job, stored.state
        self._cast, self._given = stored.job.learner.cast, given
        for name in given.keys() - stored.job.inputs.features().keys():
            raise Error(f"This sweep has no --{name}.")
        if given:  # The wrong files are refused at once.
            _ = self._data

    @functools.cached_property
    def _data(self) -> Any:
        (opened, run, *_), inputs = self._stored, self._job.inputs
        if inputs.objects is None:
            return None
        ancestry.recall_labels(opened.workdir, self._job)
        data = inputs.objects.read_again(self._given).with_arrays(inputs.own_arrays())
        opened.check_game([run.setting])
        return data

    def contents(self, corpus: int) -> dict[str, bytes]:
        job, cast, state = self._job, self._cast, self._state
        found = {}
        if corpus:
            check_can_sample(cast.channel)
            found["corpus.jsonl"] = corpus_of(cast, state, self._data, corpus)
        pair = None if cast.game.has_episodes else agents_of(job, state)
        params = jax.device_put(state.params)
        functions = list(functions_of(cast, params, calls_in(job, state), pair))
        found |= {f"{x.name}.stablehlo": x.serialized() for x in functions}
        weights = {n: np.array(x, order="C") for n, x in as_arrays(state.params).items()}
        found["weights.safetensors"] = safetensors.numpy.save(weights)
        try:
            found["language.jsonl"] = as_lines(self._language()).encode()
        except Error as error:
            say(f"The export has no language. {error}")
        found["play.html"] = _rendered("play.html", title=self._title, **self._page())

        described, (length, vocab) = list(map(guide.described, functions)), cast.message_shape
        messages = {"length": length, "vocab": vocab, "ends": cast.channel.ends}
        messages["continuous"] = cast.channel.continuous
        found["README.md"] = _rendered(
            "README.md.jinja",
            title=self._title,
            version=__version__,
            jax_version=jax.__version__,
            example=guide.example(functions),
            explanation=guide.explanation(cast, pair),
            functions=described,
            files=found,
            **messages,
        )
        return found | {folders.MANIFEST: self._manifest(list(found), described, messages)}

    @property
    def _generation(self) -> int | None:
        return self._job.phases[self._stored.position.phase].generation

    @property
    def _title(self) -> str:
        generation = f", generation {self._generation}" * ((self._generation or 1) > 1)
        return f"The agents of {self._job.name}, seed {self._stored.run.seed}{generation}"

    def _language(self) -> Any:
        """The stored one if these agents are those that ended a generation."""
        (opened, run, position, speaker, _), phases = self._stored, self._job.phases
        end = generation_ends(phases)[self._generation]
        outcome = opened.workdir.outcome(run, self._generation).of_speaker(speaker)
        if position >= (end, phases[end].steps) and outcome.has_language():
            return outcome.language()

        def language(params: Any, split: Any, data: Any) -> Any:
            agents = Agents(self._cast, params)
            return self._cast.game.evaluation.language_with_trials(agents, split, data)

        found = jax.jit(language)(self._state.params, self._state.split, self._data)
        return self._job.measures.finish(jax.device_get(found))

    def _page(self) -> dict[str, Any]:
        """The page gives the reason only if it is the game's own, since others may name paths."""
        try:
            return {"game": game_for_people(self._job, self._state, self._data)}
        except Error as error:
            say(f"play.html has no game. {error}")
            is_own = isinstance(error, UnplayableError)
            return {"game": None, "reason": str(error) if is_own else "Its data was not at hand."}

    def _manifest(self, names: list[str], functions: list[Any], messages: Any) -> bytes:
        """Settings that are free text are left out, since they may be paths."""
        job = self._job
        specs, source = job.settings.specs, job.inputs.objects
        settings = {
            name: value
            for name, value in job.settings.applicable().items()
            if specs[name].choices or not isinstance(value, str)
        }
        names_in_meanings = source.legend()._asdict() if source and source.has_labels else {}
        content = {
            "emjax_export": folders.FORMAT,
            "emjax_version": __version__,
            "experiment": job.name,
            "seed": self._stored.run.seed,
            "generation": self._generation,
            "step": self._stored.position.step,
            "settings": settings,
            "messages": messages,
            **names_in_meanings,
            "functions": {
                x["file"]: {"inputs": x["inputs"], "returns": x["returns"]} for x in functions
            },
            "files": names,
        }
        return json.dumps(content, indent=1).encode()


def _rendered(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=jinja2.select_autoescape(["html"]),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return printable(environment.get_template(template).render(**values)).encode()
