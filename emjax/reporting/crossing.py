"""How well each run's listener understands each run's speaker."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy

from emjax.games.data import Data
from emjax.games.evaluation.base import MOST_EVALUATED
from emjax.games.splits import Pool
from emjax.interaction import Language
from emjax.job import DATASET, Job
from emjax.learners.cast import Cast
from emjax.learners.play import Agents
from emjax.reporting.choosing import latest
from emjax.reporting.results import BaseResults
from emjax.store.archive import Archive
from emjax.store.naming import as_arrays
from emjax.support.checks import describe
from emjax.support.errors import Error
from emjax.sweep.grid import Row, Run

_MOST_RUNS = 256
_LEAST_SAID_ALIKE = 0.95  # Another device may break a near tie the other way.
_MOST_PERMUTED = 5  # Up to so many symbols, every renaming is tried.
OBJECTS = {
    "all": "all the objects, whether trained on or held out",
    "train": "the objects that the listener's run trained on",
    "held_out": "the objects that the listener's run held out",
}


class Side(NamedTuple):
    """One run, as a speaker and as a listener.

    Attributes:
        messages: [objects, length], for each of `meanings`. Symbol 0 is no symbol if it `ends`.
        understands: its listener's accuracy on any messages, under a renaming [length, vocab].
    """

    meanings: np.ndarray
    messages: np.ndarray
    vocab: int
    ends: bool
    understands: Callable[[np.ndarray, np.ndarray], Any]

    def can_hear(self, other: "Side") -> bool:
        shapes = ((x.messages.shape, x.vocab, x.ends) for x in (self, other))
        return len(set(shapes)) == 1 and np.array_equal(self.meanings, other.meanings)


def sound_runs(results: BaseResults) -> dict[str, Row]:
    """The latest row of each run that has not diverged, by the run's name."""
    rows = latest(results.rows, results._layout.varied)
    return {row["run"]: row for row in rows if row["status"] == "ok"}


def matrix_of(sides: dict[str, Side], objects: str, relabel: bool | str) -> Any:
    """What `cross_play` gives, for runs that have been loaded to listen on these `objects`."""

    def accuracy(speaker: Side, listener: Side) -> float:
        if not listener.can_hear(speaker):
            return np.nan
        renamings = _renamings(speaker, listener, relabel)
        return max(float(listener.understands(speaker.messages, x)) for x in renamings)

    import pandas

    used = OBJECTS[objects]
    if any(len(side.meanings) > MOST_EVALUATED for side in sides.values()):
        used += f" (a sample of up to {MOST_EVALUATED:,})"
    matrix = pandas.DataFrame(
        [
            [accuracy(speaker, listener) for listener in sides.values()]
            for speaker in sides.values()
        ],
        pandas.Index(list(sides), name="speaker"),
        pandas.Index(list(sides), name=f"listener, on {used}"),
    )
    matrix.attrs["objects"] = used
    return matrix


def sides_of(
    results: BaseResults, names: Sequence[str] | None, objects: str, data: Any = None
) -> dict[str, Side]:
    """Loads some runs of one sweep, or all that are sound."""
    workdir, rows = results.workdir, sound_runs(results)
    folder, manifest, sweep = opened = results._study.opener.open(workdir)
    for name in set(names or ()) - set(rows):
        raise Error(f"{name!r} is no run of {workdir} that has ended, and has not diverged.")
    if not 0 < len(names := list(rows if names is None else names)) <= _MOST_RUNS:
        raise Error(f"Cross-play takes from 1 to {_MOST_RUNS} `runs`, and has {len(names):,}.")
    archive, loaded = Archive(folder, manifest, sweep, warnings.warn), dict[Any, Any]()
    settings = sorted({Run.named(name).setting for name in names})
    if data is None and (source := sweep.jobs[0].inputs.objects):
        source.check_present([sweep.jobs[setting].inputs.objects for setting in settings])
    try:
        opened.check_game(settings, unread="" if data is None else DATASET)
    except Error as error:
        raise Error(f"Cannot play in {workdir}: {error}") from error
    listening: dict[int, Callable[..., Any]] = {}

    def side(name: str) -> Side:
        run, language = Run.named(name), results.language(rows[name])
        cast = (job := sweep.jobs[run.setting]).learner.cast
        if not job.learner.plays or cast.game.has_episodes or cast.channel.continuous:
            raise Error("Cross-play needs a speaker and a listener, and discrete symbols.")
        state = archive.at(run, rows[name]["generation"], rows[name]["steps"]).state.learner
        state = job.learner.member(state)
        speaker = cast.module("speaker")
        messages = _padded(language, speaker.message_length)
        if run.setting not in listening:
            if data is not None:
                _check_given(data, job, state, language._replace(messages=messages))
            if (key := job.inputs.key()) not in loaded:
                loaded[key] = _on_device(job.inputs.read() if data is None else data)
            listening[run.setting] = _listening(cast, loaded[key], objects)
        own = jax.device_put((state.params, state.split))
        understands = functools.partial(listening[run.setting], *own)
        return Side(language.meanings, messages, speaker.vocab_size, cast.channel.ends, understands)

    return {name: side(name) for name in names}


def _check_given(data: Any, job: Job, state: Any, stored: Language) -> None:
    """Refuses `data` that is not what a run was trained on, given its state and its language."""
    if not isinstance(data, Data):
        raise Error(f"data must be what emjax.build gives. It is {describe(data)}.")
    expected, given = (as_arrays(x.arrays) for x in (job.inputs.shapes(), data))
    is_same = (
        np.array_equal(data.meanings, stored.meanings)
        and all(np.shape(given.get(name, ())) == x.shape for name, x in expected.items())
        and all(x.stands_for(np.asarray(given[n])) for n, x in job.inputs.features().items())
        and all(
            np.array_equal(given[name], np.asarray(x, given[name].dtype))
            for name, x in as_arrays(job.inputs.own_arrays()).items()
        )
    )
    if is_same and DATASET in job.inputs.origins():  # No digest of its arrays is kept.
        cast = job.learner.cast

        def language(state: Any, data: Data) -> Language:
            agents, split = Agents(cast, state.params), state.split
            return cast.game.evaluation.language(agents, split, split.applied_to(data))

        said = jax.jit(language)(state, data).messages
        is_same = np.all(said == stored.messages, axis=1).mean() >= _LEAST_SAID_ALIKE
    if not is_same:
        raise Error(
            "`data` is not what this sweep was trained on. Give the data that emjax.build gives "
            "for the sweep's own features, labels and settings."
        )


def _on_device(data: Any) -> Any:
    if any(isinstance(x, jax.ShapeDtypeStruct) for x in jax.tree.leaves(data)):
        raise Error(
            "A work directory does not keep your features. Give emjax.cross_play the `data` that "
            "emjax.build gives for them."
        )
    return jax.device_put(data)


def _listening(cast: Cast, data: Any, objects: str) -> Callable[..., Any]:
    """A setting's accuracy, as a function of a run's parameters and split, and of what it hears."""
    game = cast.game.one_round
    if objects == "held_out" and not game.holds_out:
        raise Error("Nothing is held out in this game, so choose other `objects`.")
    sample = np.random.RandomState(0).permutation(len(data.meanings))

    @jax.jit
    def accuracy(data: Any, params: Any, split: Any, messages: Any, renaming: Any) -> Any:
        agents, data = Agents(cast, params), split.applied_to(data)
        if not game.evaluation.is_plain(agents, split, data):
            raise Error("Cross-play needs a play with one message about the speaker's object.")
        everything = Pool.whole(jax.numpy.asarray(sample))._replace(peers=split.train.peers)
        pool = {"all": everything, "train": split.train, "held_out": split.holdout}[objects]
        heard = renaming[np.arange(len(renaming)), messages]
        return game.evaluation.accuracy_with(heard, agents, pool.first(MOST_EVALUATED), data)

    return functools.partial(accuracy, data)


def _padded(language: Language, length: int) -> np.ndarray:
    return np.array(
        [[*message, *[0] * (length - len(message))] for message in language.messages], int
    )


def _renamings(speaker: Side, listener: Side, relabel: bool | str) -> Iterator[np.ndarray]:
    """The names [length, vocab] to try for the speaker's symbols. The end keeps its own."""
    length, vocab, first = speaker.messages.shape[1], speaker.vocab, int(speaker.ends)
    orders: Any = [range(first, vocab)]
    if relabel and vocab - first <= _MOST_PERMUTED:
        orders = itertools.permutations(orders[0])
    yield from (np.tile([*range(first), *order], (length, 1)) for order in orders)
    if not relabel:
        return

    def likeliest(together: np.ndarray) -> list[int]:
        """The renaming under which the two runs' speakers most often say the same symbol."""
        _, names = scipy.optimize.linear_sum_assignment(together[first:, first:], maximize=True)
        return [*range(first), *(names + first)]

    counts = np.zeros((length, vocab, vocab), np.int32)
    np.add.at(counts, (np.arange(length), speaker.messages, listener.messages), 1)
    yield np.tile(likeliest(counts.sum(axis=0)), (length, 1))
    if relabel == "places":
        yield np.array(list(map(likeliest, counts)))
