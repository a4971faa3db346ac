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
from emjax.games.splits import Pool, Split
from emjax.interaction import Language
from emjax.job import DATASET, Job
from emjax.learners import guests
from emjax.learners.cast import Cast
from emjax.learners.play import Agents
from emjax.reporting import crossed_scores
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
        meanings, messages: its language, [objects, ...]. Symbol 0 is no symbol if it `ends`. In
            episodes a message is the first, and without meanings there are none.
        understands: its listener's accuracy with another side's speaker, whose symbols get a
            renaming [length, vocab]. In episodes it is the reward.
    """

    meanings: np.ndarray
    messages: np.ndarray
    vocab: int
    cast: Cast
    params: Any
    understands: Callable[["Side", np.ndarray], Any]

    @property
    def ends(self) -> bool:
        return self.cast.channel.ends

    @property
    def can_be_relabelled(self) -> bool:
        """Without meanings nothing says which symbols of two runs are alike, so all are tried."""
        are_few = self.vocab - self.ends <= _MOST_PERMUTED
        return not self.cast.channel.continuous and (are_few or len(self.meanings) > 0)

    def can_hear(self, other: "Side") -> bool:
        return (
            not guests.misfit(self.cast, other.cast)
            and (self.messages.shape, self.vocab) == (other.messages.shape, other.vocab)
            and np.array_equal(self.meanings, other.meanings)
        )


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
        return max(float(listener.understands(speaker, x)) for x in renamings)

    import pandas

    used = OBJECTS[objects] if any(len(x.meanings) for x in sides.values()) else "new episodes"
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
    matrix.attrs["score"] = next(iter(sides.values())).cast.game.evaluation.score_word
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
    checked: set[int] = set()

    def side(name: str) -> Side:
        run, language = Run.named(name), results.language(rows[name])
        cast = (job := sweep.jobs[run.setting]).learner.cast
        score = crossed_scores.of(job.learner)
        state = archive.at(run, rows[name]["generation"], rows[name]["steps"]).state.learner
        state, (length, vocab) = job.learner.member(state), cast.message_shape
        said = language.meanings, _padded(language, length)
        meanings, messages = said if job.inputs.objects else (x[:0] for x in said)
        if data is not None and run.setting not in checked:
            _check_given(data, job, state, language._replace(messages=messages))
            checked.add(run.setting)
        if (key := job.inputs.key()) not in loaded:
            loaded[key] = _on_device(job.inputs.read() if data is None else data)
        if objects == "held_out" and not cast.game.holds_out:
            raise Error("Nothing is held out in this game, so choose other `objects`.")
        params, split = jax.device_put((state.params, state.split))
        pool = split and _pool_of(split, len(loaded[key].meanings), objects)
        host = crossed_scores.Host(params, split, pool, loaded[key])
        return Side(meanings, messages, vocab, cast, params, functools.partial(score, cast, host))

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


def _pool_of(split: Split, count: int, objects: str) -> Pool:
    """A sample of the `objects` that a listener is tested on, in a game with `count` of them."""
    sample = jax.numpy.asarray(np.random.RandomState(0).permutation(count))
    everything = Pool.whole(sample)._replace(peers=split.train.peers)
    pools = {"all": everything, "train": split.train, "held_out": split.holdout}
    return pools[objects].first(MOST_EVALUATED)


def _padded(language: Language, length: int) -> np.ndarray:
    return np.array([[*message, *[0] * length][:length] for message in language.messages], int)


def _renamings(speaker: Side, listener: Side, relabel: bool | str) -> Iterator[np.ndarray]:
    """The names [length, vocab] to try for the speaker's symbols. The end keeps its own."""
    length, vocab, first = speaker.messages.shape[1], speaker.vocab, int(speaker.ends)
    orders: Any = [range(first, vocab)]
    if relabel and not speaker.can_be_relabelled:
        raise Error(
            f"`relabel` needs discrete symbols. Without meanings() it tries every renaming, so it "
            f"takes up to {_MOST_PERMUTED} of them."
        )
    if relabel and vocab - first <= _MOST_PERMUTED:
        orders = itertools.permutations(orders[0])
    yield from (np.tile([*range(first), *order], (length, 1)) for order in orders)
    if not (relabel and len(speaker.messages)):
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
