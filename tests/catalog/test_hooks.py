"""Each method that an experiment may override takes effect, or is refused by name."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import emjax
from emjax import OneHot, extend, terms
from emjax.authoring.assembly import assemble
from emjax.support.settings import Values
from emjax.sweep.compilation import compilations_of
from examples.clocks import Clocks
from examples.continuous_channel import Continuous
from examples.slot_speaker import Slots
from examples.small_vocabulary import SmallVocabulary
from tests.catalog.support import GRID, GRU, KEY, OWN, Lookup, changed, subclass
from tests.released.programs import Branching
from tests.support import built, read_csv, read_language, states


class Counter(terms.Term):
    """Its value is the number of steps that it has seen."""

    def init(self, params):
        return {"steps": 0}

    def __call__(self, interaction, state):
        return 1.0 * state["steps"]

    def update(self, state, interaction, params):
        return {"steps": state["steps"] + 1}


class Observed(OneHot):
    def terms(self):
        return super().terms() | {"counter": Counter()}

    def curves(self):
        return {"undefined": lambda played: jnp.nan * played.loss.mean()}

    def metrics(self):
        first = {"first_symbol": lambda language: language.messages[language.holdout, 0].mean()}
        return super().metrics() | first | {"never": lambda language: math.nan}


@pytest.mark.parametrize(
    "players", [{}, {"speakers": 2, "listeners": 3}], ids=["pair", "population"]
)
@pytest.mark.slow
def test_terms_curves_and_metrics_are_recorded_and_resume(tmp_path, players):
    settings = GRU | players | {"seeds": 2, "eval_every": 2, "workdir": tmp_path}
    emjax.train(Observed, **settings, steps=4)
    results = emjax.train(Observed, **settings, steps=6)
    curve = [row for row in read_csv(tmp_path / "curves.csv") if row["run"] == "setting0_seed0"]
    assert [(float(row["counter"]), row["undefined"]) for row in curve] == [
        (x, "nan") for x in (0.5, 2.5, 4.5)
    ]
    for row in results.rows:
        each = (results.language(row, speaker) for speaker in range(row["speakers"]))
        assert row["first_symbol"] == np.mean([x.messages[x.holdout, 0].mean() for x in each])
        assert (row["status"], math.isnan(row["never"])) == ("ok", True)
    assert "first_symbol" in str(results)
    if not players:
        assert "first_symbol" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_observers_can_be_added_to_a_finished_sweep_and_taken_out_again(tmp_path):
    settings = GRU | {"seeds": 1, "eval_every": 4, "workdir": tmp_path}
    emjax.train(subclass(), **settings, steps=2)
    watched = subclass(
        curves=lambda self: {"one": lambda played: 1.0},
        metrics=lambda self: {"total": lambda language: language.messages.sum()},
    )
    (row,) = emjax.train(watched, **settings, steps=2).rows
    assert row["total"] == np.sum(read_language(tmp_path, row)[1])
    assert not math.isnan(row["train_acc"])
    emjax.train(watched, **settings, steps=8)
    assert [row["one"] for row in read_csv(tmp_path / "curves.csv")] == ["nan", "1.0"]
    assert emjax.train(subclass(), **settings, steps=9).rows[0]["status"] == "ok"


def test_a_terms_gradient_reaches_the_agent_that_it_reads():
    def decay(played):
        return optax.tree.norm(played.agents.params["listener"], squared=True) / 2

    mine = subclass(terms=lambda self: {"decay": decay})
    ((before, after),) = states(mine(**GRU, optimizer="sgd", learning_rate=0.25), steps=1)
    shrunk = before.params | {"listener": optax.tree.scale(0.75, before.params["listener"])}
    chex.assert_trees_all_close(after.params, shrunk, atol=1e-6)


def test_a_term_has_a_new_random_key_in_each_step():
    learner, data = built(OneHot(**GRU))
    drawing = replace(learner, curves={"draw": lambda played: jax.random.uniform(played.key)})
    step = jax.vmap(lambda key: drawing.step(key, drawing.init(KEY, data), data)[1]["draw"])
    assert stats.kstest(jax.jit(step)(jax.random.split(KEY, 200)), "uniform").pvalue > 1e-3


def test_a_term_may_give_the_agents_inputs_that_are_not_one_hot():
    learner, data = built(OneHot(**GRU, batch_size=100))

    def errors(played):
        agents, batch, soft = played.agents, played.batch, jax.nn.softmax(played.turns[0].logits)
        heard = learner.listener.apply(agents.params["listener"], soft, batch.candidates)
        first = learner.speaker.apply(agents.params["speaker"], batch.shown / 2)
        found = agents.listen(soft, batch), agents.speak(batch.shown / 2).logits[:, 0]
        return jnp.abs(found[0] - heard).max() + jnp.abs(found[1] - first).max()

    watched = replace(learner, curves={"errors": errors})
    assert jax.jit(lambda: watched.step(KEY, watched.init(KEY, data), data))()[1]["errors"] < 1e-5


@pytest.mark.parametrize("base", [OneHot, emjax.ILMSymbolic])
@pytest.mark.slow
def test_a_split_decides_what_every_phase_trains_on_and_is_scored_on(base):
    held = (GRID[:, 0] == GRID[:, 1]) | (np.arange(16) == 1)
    rows = subclass(base, split=lambda self, key: np.flatnonzero(held))
    mask = subclass(base, split=lambda self, key: jnp.asarray(held))
    settings = {"values": 4, "arch": "gru", "width": 8, "generations": 2}
    point = mask(**settings, **({"candidates": 5} if base is OneHot else {}))
    seen, (learner, data) = states(point, steps=1), built(point)
    scrambled = emjax.Data(np.where(held[:, None], 0, GRID))
    chex.assert_trees_all_equal(states(point, scrambled, steps=1)[-1][1].params, seen[-1][1].params)
    state = seen[-1][1]
    language, scores = jax.jit(
        lambda: (learner.language(state, data), learner.evaluate(KEY, state, data))
    )()
    np.testing.assert_array_equal(language.holdout, held)
    same = built(rows(**Values.of(point).applicable()))[0].split(KEY, data)
    np.testing.assert_array_equal(same.holdout.mask(16), held)

    heard, shown = jax.nn.one_hot(language.messages[held], learner.speaker.vocab_size), GRID[held]
    if base is OneHot:  # With five candidates, each round has all the held-out objects.
        candidates = jnp.tile(point.game().speaker_view(KEY, shown), (5, 1, 1, 1))
        chosen = learner.listener.apply(state.params["listener"], heard, candidates).argmax(axis=1)
        assert scores["gen_acc"] == pytest.approx(np.mean(chosen == np.arange(5)))
    else:
        named = learner.listener.apply(state.params["listener"], heard).argmax(axis=-1)
        assert scores["holdout_acc_discrete"] == pytest.approx(np.mean(named == shown))


class Embedded(extend.Referential):
    vectors: ClassVar = np.random.default_rng(0).normal(size=(16, 1, 3000))

    def meanings(self):
        return GRID

    def arrays(self):
        return {"vectors": self.vectors}

    def game(self):
        return Lookup()


def test_arrays_reach_the_game_as_data_and_never_as_constants():
    learner, data = emjax.build(Embedded, **OWN)
    state = jax.jit(learner.init)(KEY, data)
    batch = jax.jit(learner.interact)(KEY, state, data).batch
    np.testing.assert_allclose(batch.shown, Embedded.vectors[np.asarray(batch.objects)], 1e-6)
    constants = jax.make_jaxpr(learner.step)(KEY, state, data).consts
    assert sum(map(np.size, constants)) < 1000


@dataclass(frozen=True)
class Scaled(extend.Game):
    table: np.ndarray = field(compare=False)

    def speaker_view(self, key, meanings):
        return jnp.asarray(self.table)[meanings + np.array([0, 4])]


@dataclass(frozen=True, kw_only=True)
class Scaling(extend.Referential):
    scale: float = extend.setting(1.0, "")

    def meanings(self):
        return GRID

    def game(self):
        return Scaled(self.scale * np.eye(8))


@pytest.mark.slow
def test_a_game_with_an_array_trains_each_setting_on_its_own_and_loads(tmp_path):
    settings = OWN | {"seeds": 1, "steps": 3, "eval_every": 3}
    emjax.train(Scaling, **settings, scale=[0, 3], workdir=tmp_path / "both")
    emjax.train(Scaling, **settings, scale=3, workdir=tmp_path / "alone")
    (blind, seeing), (alone,) = (read_csv(tmp_path / x / "curves.csv") for x in ("both", "alone"))
    assert float(blind["train_acc"]) == pytest.approx(0.25)
    assert seeing | {"run": ""} == alone | {"run": ""}
    assert emjax.load(tmp_path / "both", scale=3).speaker(np.ones((1, 2, 8))).shape == (1, 2)


@pytest.mark.slow
def test_floats_that_are_only_computed_with_compile_once_and_others_apart():
    def compilations(experiment, settings, name):
        points = [
            experiment(**settings | {name: x, "learning_rate": y})
            for x in (0.05, 0.2)
            for y in (0.1, 0.2)
        ]
        return len(set(compilations_of(list(map(assemble, points)))))

    assert compilations(Clocks, OWN, "wobble") == compilations(Slots, GRU, "sharpness") == 1
    assert compilations(Continuous, GRU, "deviation") == 1
    assert compilations(SmallVocabulary, GRU, "vocabulary_cost") == 1
    assert compilations(Branching, OWN, "blur") == 2


def test_a_game_that_comes_out_differently_each_time_is_made_once():
    mine = subclass(Scaling, game=lambda self: Scaled(np.random.default_rng().normal(size=(8, 8))))
    assert assemble(mine(**OWN)).traceable() == []
    assert "scale" in assemble(Scaling(**OWN)).traceable()


@pytest.mark.slow
def test_a_game_of_reconstruction_learns_loads_and_reports(tmp_path):
    mine = subclass(
        extend.Reconstruction, meanings=lambda self: GRID, game=lambda self: Scaled(np.eye(8))
    )
    rows = emjax.train(mine, steps=1000, width=32, seeds=2, workdir=tmp_path).rows
    assert all(row["train_acc"] > 0.8 for row in rows)  # Chance is 0.25.
    meanings, messages, holdout = read_language(tmp_path, rows[0])
    speaker, listener = emjax.load(tmp_path, seed=0)
    np.testing.assert_array_equal(speaker(Scaled(np.eye(8)).speaker_view(KEY, meanings)), messages)
    assert (listener(messages) == meanings)[holdout].mean() == pytest.approx(rows[0]["holdout_acc"])
    assert "Understood" in emjax.report(tmp_path).read_text("utf-8")


def test_a_transformation_need_only_have_init_and_update():
    mine = subclass(transformation=lambda self, agent: optax.MultiSteps(optax.sgd(0.1), 2))
    for steps, moved in ((1, set()), (2, {"speaker", "listener"})):
        ((before, after),) = states(mine(**GRU), steps=steps)
        assert changed(before.params, after.params) == moved


def test_the_new_flags_reach_their_agents():
    point = OneHot(**GRU, listener_width=6, layers=2, learning_rate=0, listener_learning_rate=0.1)
    ((before, after),) = states(point, steps=1)
    assert changed(before.params, after.params) == {"listener"}
    widths = [
        before.params[x]["params"]["gru_2"]["hidden"]["kernel"].shape[0]
        for x in ("speaker", "listener")
    ]
    assert widths == [16, 6]


@pytest.mark.slow
def test_a_schedule_runs_its_course_in_each_phase_and_forbids_more_steps(tmp_path):
    point = OneHot(
        **GRU,
        schedule="linear",
        optimizer="sgd",
        learning_rate=1,
        steps=4,
        generations=2,
        supervised_steps=2,
    )
    for phase, rates in zip(
        assemble(point).phases, ([1, 0.75, 0.5, 0.25, 1], [1, 0.5, 1]), strict=False
    ):
        optimizer = getattr(phase.learner, "learner", phase.learner).transformation["speaker"]
        state = optimizer.init(jnp.ones(1))
        for rate in rates:
            update, state = optimizer.update(jnp.ones(1), state)
            assert update == pytest.approx(-rate)
    settings = GRU | {"schedule": "cosine", "seeds": 1, "workdir": tmp_path}
    emjax.train(OneHot, **settings, steps=2)
    with pytest.raises(emjax.Error, match="raising --steps=2 would change"):
        emjax.train(OneHot, **settings, steps=3)
