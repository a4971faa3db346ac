"""Each method that an experiment may override takes effect, or is refused by name."""

import math
import types
from dataclasses import dataclass, field, replace
from typing import ClassVar

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import emjax
from emjax import OneHot, channels, extend, terms
from emjax.sweep.compilation import compilations_of
from emjax.sweep.placement import Placement
from examples.continuous_channel import Continuous, Gaussian
from examples.dialogue import Dialogue
from tests.support import TINY, built, read_csv, read_language, states

KEY = jax.random.key(0)
GRU = TINY | {"arch": "gru"}
GRID = np.array(list(np.ndindex(4, 4)))
OWN = {"arch": "gru", "width": 8, "candidates": 4, "vocab_size": 8, "eval_rounds": 16}


def subclass(base=OneHot, **attributes):
    return type("Mine", (base,), attributes | {"__module__": __name__})


def changed(before, after):
    differs = jax.tree.map(lambda a, b: bool((a != b).any()), before, after)
    return {name for name, tree in differs.items() if any(jax.tree.leaves(tree))}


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
def test_terms_curves_and_metrics_are_recorded_and_resume(tmp_path, players):
    settings = GRU | players | {"seeds": 2, "eval_every": 2, "workdir": tmp_path}
    emjax.train(Observed, **settings, steps=4)
    results = emjax.train(Observed, **settings, steps=6)
    curve = [row for row in read_csv(tmp_path / "curves.csv") if row["run"] == "setting0_seed0"]
    assert [(float(row["counter"]), row["undefined"]) for row in curve] == [
        (x, "nan") for x in (0.5, 2.5, 4.5)
    ]
    for row in results.rows:
        _, messages, holdout = read_language(tmp_path, row)
        assert row["first_symbol"] == np.array(messages)[holdout, 0].mean()
        assert (row["status"], math.isnan(row["never"])) == ("ok", True)
    assert "first_symbol" in str(results)
    if not players:
        assert "first_symbol" in emjax.report(tmp_path).read_text("utf-8")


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


class Normalised(extend.Speaker):
    """It has batch norm and dropout, no attention, and a layer that starts at zero."""

    switched: bool = False

    def setup(self):
        self.project, self.output = nn.Dense(self.width), nn.Dense(self.vocab_size)
        self.shortcut = nn.Dense(self.vocab_size, kernel_init=nn.initializers.zeros)
        self.norm = nn.BatchNorm(use_running_average=False if self.switched else None, momentum=0.5)
        self.dropout = nn.Dropout(0.5)

    def encode(self, objects):
        x = self.norm(self.project(objects))
        return self.dropout(x, deterministic=False) if self.switched else self.dropout(x)

    def start(self, encoded):
        return encoded.sum(axis=1)

    def step(self, carry, symbol):
        return carry, self.output(carry) + self.shortcut(carry), None


def normalised(switched=False, **attributes):
    return subclass(speaker=lambda self: Normalised(8, 2, 16, switched), **attributes)


@pytest.mark.parametrize("switched", [False, True])
def test_batch_norm_and_dropout_have_their_modes_and_the_optimiser_leaves_statistics_alone(
    switched,
):
    mine = normalised(switched, transformation=lambda self, agent: optax.adamw(0.1, weight_decay=1))
    learner, data = built(mine(**GRU))

    @jax.jit
    def outcome():
        state = learner.init(KEY, data)
        played, after = learner.interact(KEY, state, data), learner.step(KEY, state, data)[0]
        shown = played.batch.shown
        return state, played, after, learner.pair.speak(after.params, shown).logits

    state, played, after, tested = jax.device_get(outcome())
    p, shown = state.params["speaker"]["params"], played.batch.shown
    projected = shown @ p["project"]["kernel"] + p["project"]["bias"]
    running = after.params["speaker"]["batch_stats"]["norm"]
    np.testing.assert_allclose(running["mean"], projected.mean(axis=(0, 1)) / 2, atol=1e-6)
    np.testing.assert_allclose(running["var"], (1 + projected.var(axis=(0, 1))) / 2, atol=1e-6)

    # In training, rounds with one object get different logits. In testing they have a closed form.
    assert len(np.unique(played.turns[0].logits.round(5), axis=0)) == len(shown) > 12
    p = after.params["speaker"]["params"]
    x = shown @ p["project"]["kernel"] + p["project"]["bias"] - running["mean"]
    x = (x / np.sqrt(running["var"] + 1e-5) * p["norm"]["scale"] + p["norm"]["bias"]).sum(axis=1)
    expected = sum(x @ p[name]["kernel"] + p[name]["bias"] for name in ("output", "shortcut"))
    np.testing.assert_allclose(tested[:, 0], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", [{"generations": 2, "supervised_steps": 20}, {"speakers": 2}], ids=str
)
def test_such_a_speaker_trains_loads_and_reports(tmp_path, more):
    rows = emjax.train(normalised(), **GRU, **more, seeds=1, steps=20, workdir=tmp_path).rows
    meanings, messages, _ = read_language(tmp_path, rows[-1])
    speaker, _ = emjax.load(tmp_path)
    np.testing.assert_array_equal(speaker(meanings), messages)
    assert speaker.apply(speaker.params, meanings).attention is None
    assert speaker.params["batch_stats"]["norm"]["mean"].all()
    assert "by the listener&#39;s attention" in emjax.report(tmp_path).read_text("utf-8")


def test_a_named_initialiser_is_kept_and_the_others_are_pytorchs():
    class Listener(nn.Module):
        @nn.compact
        def __call__(self, message, candidates):
            heard = nn.RNN(nn.GRUCell(32))(message)[:, -1]
            kernel = self.param("kernel", nn.initializers.ones, (8, 32))
            bias = nn.Dense(1, bias_init=nn.initializers.ones, name="last")(heard)
            return jnp.einsum("rw,rkpf,fw->rk", heard, candidates, kernel) + bias

    learner, data = built(normalised(listener=lambda self: Listener())(**GRU))
    speaker, listener = (
        jax.jit(learner.init)(KEY, data).params[x]["params"] for x in ("speaker", "listener")
    )
    assert not speaker["shortcut"]["kernel"].any()
    assert not speaker["shortcut"]["bias"].any()
    assert (listener["kernel"] == 1).all()
    assert listener["last"]["bias"] == 1
    # Flax starts biases at zero, and a GRU's recurrent weights as an orthogonal matrix.
    assert speaker["output"]["bias"].all()
    uniform = stats.uniform(-(32**-0.5), 2 * 32**-0.5)
    (cell,) = (x for name, x in listener.items() if "GRU" in name)
    assert np.abs(cell["hr"]["kernel"]).max() <= 32**-0.5
    assert stats.kstest(cell["hr"]["kernel"].ravel(), uniform.cdf).pvalue > 1e-3


def test_a_frozen_agent_stays_as_it_is_in_every_phase():
    def transformation(self, agent):
        return optax.set_to_zero() if agent == "speaker" else OneHot.transformation(self, agent)

    seen = states(normalised(transformation=transformation)(**GRU, generations=2), steps=2)
    found = [changed(before.params, after.params) for before, after in seen]
    assert found == [{"listener"}, set(), {"listener"}, {"listener"}]


def test_a_listener_of_ones_own_cannot_tell_the_target_by_its_place():
    class First(nn.Module):
        def __call__(self, message, candidates):
            return jnp.broadcast_to(jnp.arange(4.0)[::-1], candidates.shape[:2])

    learner, data = built(subclass(listener=lambda self: First())(**GRU, batch_size=2000))
    state = jax.jit(learner.init)(KEY, data)
    scores = jax.jit(learner.evaluate)(KEY, state, data)
    trained = jax.jit(learner.step)(KEY, state, data)[1]["batch_acc"]
    assert [trained, *scores.values()] == pytest.approx([0.25] * 3, abs=0.05)


@pytest.mark.parametrize("base", [OneHot, emjax.ILMSymbolic])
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
    same = built(rows(**point.applicable()))[0].pair.split(KEY, data)
    np.testing.assert_array_equal(same.holdout.mask(16), held)

    heard, shown = jax.nn.one_hot(language.messages[held], learner.speaker.vocab_size), GRID[held]
    if base is OneHot:  # With five candidates, each round has all the held-out objects.
        candidates = jnp.tile(point.game().speaker_view(KEY, shown), (5, 1, 1, 1))
        chosen = learner.listener.apply(state.params["listener"], heard, candidates).argmax(axis=1)
        assert scores["gen_acc"] == pytest.approx(np.mean(chosen == np.arange(5)))
    else:
        named = learner.listener.apply(state.params["listener"], heard).argmax(axis=-1)
        assert scores["holdout_acc_discrete"] == pytest.approx(np.mean(named == shown))


@dataclass(frozen=True)
class Lookup(extend.Game):
    def speaker_view(self, key, meanings, objects, arrays):
        return arrays["vectors"][objects]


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


def test_a_game_with_an_array_trains_each_setting_on_its_own_and_loads(tmp_path):
    settings = OWN | {"seeds": 1, "steps": 3, "eval_every": 3}
    emjax.train(Scaling, **settings, scale=[0, 3], workdir=tmp_path / "both")
    emjax.train(Scaling, **settings, scale=3, workdir=tmp_path / "alone")
    (blind, seeing), (alone,) = (read_csv(tmp_path / x / "curves.csv") for x in ("both", "alone"))
    assert float(blind["train_acc"]) == pytest.approx(0.25)
    assert seeing | {"run": ""} == alone | {"run": ""}
    assert emjax.load(tmp_path / "both", scale=3).speaker(np.ones((1, 2, 8))).shape == (1, 2)


def test_floats_that_are_only_computed_with_compile_once_and_others_apart():
    from examples.clocks import Clocks
    from examples.slot_speaker import Slots
    from examples.small_vocabulary import SmallVocabulary
    from tests.released.programs import Branching

    def compilations(experiment, settings, name):
        points = [
            experiment(**settings | {name: x, "learning_rate": y})
            for x in (0.05, 0.2)
            for y in (0.1, 0.2)
        ]
        return len(set(compilations_of(points)))

    assert compilations(Clocks, OWN, "wobble") == compilations(Slots, GRU, "sharpness") == 1
    assert compilations(Continuous, GRU, "deviation") == 1
    assert compilations(SmallVocabulary, GRU, "vocabulary_cost") == 1
    assert compilations(Branching, OWN, "blur") == 2


def test_a_game_that_comes_out_differently_each_time_is_made_once():
    mine = subclass(Scaling, game=lambda self: Scaled(np.random.default_rng().normal(size=(8, 8))))
    assert mine(**OWN).traceable_settings() == []
    assert "scale" in Scaling(**OWN).traceable_settings()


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


def test_the_new_flags_reach_their_agents():
    point = OneHot(**GRU, listener_width=6, layers=2, learning_rate=0, listener_learning_rate=0.1)
    ((before, after),) = states(point, steps=1)
    assert changed(before.params, after.params) == {"listener"}
    widths = [
        before.params[x]["params"]["gru_2"]["hidden"]["kernel"].shape[0]
        for x in ("speaker", "listener")
    ]
    assert widths == [16, 6]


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
    for phase, rates in zip(point.phases(), ([1, 0.75, 0.5, 0.25, 1], [1, 0.5, 1]), strict=False):
        optimizer = getattr(phase.learner, "learner", phase.learner).transformation["speaker"]
        state = optimizer.init(jnp.ones(1))
        for rate in rates:
            update, state = optimizer.update(jnp.ones(1), state)
            assert update == pytest.approx(-rate)
    settings = GRU | {"schedule": "cosine", "seeds": 1, "workdir": tmp_path}
    emjax.train(OneHot, **settings, steps=2)
    with pytest.raises(emjax.Error, match="raising --steps=2 would change"):
        emjax.train(OneHot, **settings, steps=3)


class Flat(nn.Module):
    def __call__(self, message, candidates):
        return candidates.sum(axis=-1)


class Deaf(nn.Module):
    def __call__(self, message):
        return message


class Terse(Normalised):
    def step(self, carry, symbol):
        return super().step(carry, symbol)[:2]


class Summing(channels.Channel):
    def send(self, key, logits, step):
        return logits.sum(axis=-1)


class Undeclared(Gaussian):
    continuous = False


def giving(name, value):
    return {name: lambda self, *arguments: value}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (giving("listener", Flat), r"Mine.listener\(\) must give a Flax module. It gave the class"),
        (giving("listener", Flat()), r"listener\(\) must give scores \[rounds, candidates\], here"),
        (giving("listener", Deaf()), r"needs __call__\(self, message, candidates\)"),
        (
            giving("speaker", extend.Speaker(8, 2, 4)),
            r"speaker\(\) must give .* encode, start and step",
        ),
        (
            giving("speaker", Terse(8, 2, 4)),
            r"Terse.step must give \(carry, logits \[rounds, vocab\]",
        ),
        (giving("channel", "gumbel"), r"channel\(\) must give a channels.Channel"),
        (
            giving("channel", Summing()),
            r"Summing must give symbols from send\(\) .* \[rounds, vocab\]",
        ),
        (giving("channel", Undeclared(0.1)), "give that class `continuous = True`"),
        (
            giving("play", lambda agents: None),
            r"play\(\) must give a function of \(key, agents, batch\)",
        ),
        (giving("play", lambda key, agents, batch: None), r"play\(\) must give the Interaction"),
        (giving("terms", [len]), r"terms\(\) must give a dict .* It gave a list of 1"),
        (giving("terms", {"mine": 0.5}), r"terms\(\) must give a dict .* for 'mine'"),
        (
            giving("terms", {"mine": lambda x: x.loss}),
            r"terms\(\) must give a scalar.*'mine'.*\[48\]",
        ),
        (
            giving("curves", {"gen_acc": lambda x: 1}),
            r"In curves\(\), 'gen_acc' needs another name",
        ),
        (
            giving("metrics", {"mine": lambda x: x.messages}),
            r"metrics\(\) must give one number.*'mine'",
        ),
        (giving("metrics", {"width": lambda x: 1}), r"In metrics\(\), 'width' needs another name"),
        (
            giving("transformation", optax.adam),
            r"transformation\(\) must give an optax transformation",
        ),
        ({"transformation": lambda self: optax.sgd(1)}, r"must be a method of \(self, agent\)"),
        (giving("split", np.ones(3, bool)), r"split\(\) must give a bool for each object, \[16\]"),
        (giving("split", np.arange(16) % 2), r"split\(\) must give a bool for each object"),
        (giving("split", np.arange(3)), r"split\(\) leaves a run with 3 held-out objects"),
        (giving("split", np.array([1, 2, 3, 4, 16])), "their rows are from 0 to 15"),
        (giving("arrays", {"names": ["a"]}), r"arrays\(\) must give a dict of NumPy arrays"),
        (giving("game", Lookup()), r"Lookup.speaker_view must take .* missing a required argument"),
        (giving("meanings", GRID + 1), r"meanings\(\) have the largest values \[4, 4\]"),
    ],
    ids=lambda x: next(iter(x)) if isinstance(x, dict) else "",
)
def test_a_mistake_is_named_before_anything_is_compiled_or_written(
    attributes, message, tmp_path, monkeypatch
):
    monkeypatch.setattr(Placement, "compile", None)
    with pytest.raises(emjax.Error, match=message):
        emjax.train(subclass(**attributes), **GRU, seeds=2, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        (Continuous, {"generations": 2}, r"channel\(\) is continuous. Use --generations=1"),
        (Continuous, {"teaching_steps": 5}, "no --teaching_steps"),
        (Continuous, {"noise": 0.1}, r"--noise need discrete symbols, and Continuous.channel\(\)"),
        (Dialogue, {"generations": 2}, r"play\(\) has a dialogue"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_by_name(experiment, settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.build(experiment, **settings, width=8)


def test_scenes_refuse_the_parts_that_their_dataset_decides():
    with pytest.raises(emjax.Error, match=r"Mine.split\(\) cannot work here: in ilm_shapes"):
        subclass(emjax.ILMShapes, **giving("split", np.arange(3)))()


def test_an_exception_in_a_users_code_keeps_its_traceback(tmp_path):
    def broken(interaction):
        return types.SimpleNamespace().missing

    with pytest.raises(AttributeError, match="missing") as caught:
        emjax.train(subclass(**giving("terms", {"mine": broken})), **GRU, workdir=tmp_path)
    assert caught.traceback[-1].name == "broken"
    assert not isinstance(caught.value.__context__, AttributeError)
