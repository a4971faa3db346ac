"""The public, pure layer under `emjax.train`."""

import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emjax
from emjax import agents, channels, games, learners
from tests.support import TINY, read_csv, read_language

KEY = jax.random.key(0)
GRU = TINY | {"arch": "gru"}
DATA = emjax.Data.of(list(np.ndindex(4, 4)))


def by_hand(**parts):
    game = games.Discrimination(games.Attributes((4, 4)), candidates=4)
    return emjax.Learner(game, agents.GRUSpeaker(8, 2, 16), agents.GRUListener(16), **parts)


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from emjax import metrics; import emjax.api.measuring, emjax.support.command", "jax"),
        (
            "from emjax import losses, channels, terms, agents, games, learners",
            "orbax emjax.sweep emjax.store",
        ),
        (
            "from emjax import extend; import emjax; emjax.OneHot()",
            "matplotlib tensorflow_datasets",
        ),
    ],
)
def test_an_import_loads_only_what_it_needs(statement, absent):
    # The last line fails if anything has started JAX, whose devices would then be fixed.
    program = (
        f"import sys; {statement}; print(set({absent.split()}) & set(sys.modules)); "
        "import jax; jax.config.update('jax_num_cpu_devices', 3)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_learner_is_pure_under_jit_vmap_and_scan():
    learner, data = emjax.build(emjax.OneHot, **GRU, learning_rate=3e-3)

    def train(key):
        def step(state, key):
            return learner.step(key, state, data)

        state, metrics = jax.lax.scan(step, learner.init(key, data), jax.random.split(key, 4))
        return metrics, learner.evaluate(key, state, data)

    keys = jax.random.split(KEY, 3)
    together, alone = jax.jit(jax.vmap(train))(keys), jax.jit(train)(keys[1])
    assert set(alone[1]) == {"train_acc", "gen_acc", "information_loss", "adaptation_loss"}
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[1], together), alone, atol=1e-5)
    assert len(set(together[0]["listener_loss"][:, 0].tolist())) == 3


def test_the_interaction_is_the_one_that_a_step_trains_on():
    learner, data = emjax.build(emjax.OneHot, **GRU, noise=0.5, batch_size=32)
    state = jax.jit(learner.init)(KEY, data)
    played, (_, metrics) = jax.jit(
        lambda: (learner.interact(KEY, state, data), learner.step(KEY, state, data))
    )()
    (turn,) = played.turns
    chex.assert_shape([turn.message, turn.logits, turn.heard], (32, 2, 8))
    chex.assert_shape(turn.attention, (32, 2, 2))
    assert 0.2 < (turn.heard != turn.message).any(axis=-1).mean() < 0.7
    assert metrics["listener_loss"] == pytest.approx(played.loss.mean())
    np.testing.assert_array_equal(
        played.right[:, 0], played.guess.argmax(axis=1) == played.batch.target
    )


def test_a_number_in_a_part_can_vary_under_vmap():
    def change(rate):
        learner = by_hand(transformation=optax.sgd(rate), channel=channels.Gumbel(0.5))
        before = learner.init(KEY, DATA)
        after, _ = learner.step(KEY, before, DATA)
        return optax.tree.norm(optax.tree.sub(after.params, before.params))

    moved = jax.jit(jax.vmap(change))(jnp.array([0.0, 0.1, 0.3]))
    np.testing.assert_allclose(moved, moved[1] * np.array([0, 1, 3]), rtol=1e-3)
    assert moved[1] > 0


def test_the_step_to_the_next_generation_is_pure():
    phases, data = emjax.build_phases(emjax.OneHot, **GRU, generations=2, lesson_fraction=1)
    assert [(x.generation, x.name) for x in phases[:2]] == [(1, "end_to_end"), (2, "speaker")]

    def teach(key):
        teacher = phases[0].begin(key, None, data)
        student = phases[1].begin(jax.random.fold_in(key, 1), teacher, data)
        said = phases[0].learner.language(teacher, data).messages
        places, lesson = student.lesson.rows
        return said[teacher.split.train.rows[places]], lesson

    np.testing.assert_array_equal(*jax.jit(jax.vmap(teach))(jax.random.split(KEY, 2)))


def test_run_gives_the_numbers_of_train_and_loaded_agents_are_pure(tmp_path, monkeypatch):
    settings = GRU | {"learning_rate": 3e-3}
    options = {"seeds": 2, "first_seed": 3, "eval_every": 10}
    rows = emjax.train(emjax.OneHot, **settings, **options, steps=25, workdir=tmp_path / "run").rows
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    states, curves = emjax.run(*emjax.build(emjax.OneHot, **settings), steps=25, **options)
    assert not list(empty.iterdir())
    stored = sorted(read_csv(tmp_path / "run/curves.csv"), key=lambda row: row["run"])
    assert [(row["seed"], row["step"]) for row in curves] == [
        (s, n) for s in (3, 4) for n in (10, 20, 25)
    ]
    for name in ("listener_loss", "kl", "gen_acc"):
        assert [row[name] for row in curves] == pytest.approx(
            [float(x[name]) for x in stored], abs=1e-4
        )

    speaker, listener = emjax.load(tmp_path / "run", seed=4)
    second = jax.tree.map(lambda x: x[1], states.params)
    chex.assert_trees_all_close(speaker.params, second["speaker"], atol=1e-4)
    meanings, messages, _ = read_language(tmp_path / "run", rows[1])
    turn = jax.jit(speaker.apply)(speaker.params, meanings)
    np.testing.assert_array_equal(turn.message, np.eye(8)[messages])
    np.testing.assert_array_equal(turn.logits.argmax(axis=-1), messages)
    np.testing.assert_allclose(turn.attention.sum(axis=-1), np.ones((16, 2)), 1e-5)
    scores = jax.jit(listener.apply)(listener.params, turn.message, meanings)
    np.testing.assert_array_equal(scores.argmax(axis=1), listener(messages, meanings))
    grads = jax.jit(jax.grad(lambda p: speaker.apply(p, meanings).logits.sum()))(speaker.params)
    np.testing.assert_allclose(grads["params"]["output"]["bias"], 16 * 2)
    with pytest.raises(emjax.Error, match="takes candidates"):
        listener(messages)


@pytest.mark.slow
def test_a_chain_put_together_by_hand_learns():
    game = games.Reconstruction(games.Attributes((4, 4)), (4, 4), holdout=2)
    listener = agents.Reconstructor(agents.GRUListener(32), (4, 4))
    learner = emjax.Learner(
        game,
        agents.GRUSpeaker(8, 3, 32, "concat"),
        listener,
        channel=channels.Gumbel(),
        transformation={"speaker": optax.adam(6e-3), "listener": optax.adam(4e-3)},
    )
    phases = learners.iterated(learner, steps=1000, generations=2, supervised_steps=100)
    states, curves = emjax.run(phases, DATA, seeds=2, eval_every=1000)
    expected = [(1, "end_to_end"), (2, "speaker"), (2, "listener"), (2, "end_to_end")]
    assert [(row["generation"], row["phase"]) for row in curves] == expected * 2
    scores = jax.jit(jax.vmap(learner.evaluate, (None, 0, None)))(KEY, states, DATA)
    assert scores["train_acc"].tolist() == pytest.approx([row["train_acc"] for row in curves[3::4]])
    assert scores["train_acc"].min() > 0.8  # Chance is 0.25.


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: emjax.build(emjax.OneHot, width=[8, 16]), "Give one value for width"),
        (lambda: emjax.build(emjax.OneHot, seeds=2), "seeds belongs to a sweep"),
        (lambda: emjax.run(by_hand(), DATA), "needs the number of `steps`"),
        (lambda: emjax.run(by_hand(), DATA, 0), "steps=0 is too small"),
        (lambda: emjax.run([emjax.Phase(by_hand(), 5)], DATA, 5), "Phases have their own steps"),
        (lambda: emjax.run(emjax.OneHot, DATA, 5), "takes a learner or a list of phases"),
        (lambda: emjax.run(by_hand(), DATA.meanings, 5), r"data must be emjax.Data.of\(meanings\)"),
        (lambda: emjax.run(by_hand(), emjax.Data.of(DATA.meanings[:8]), 5), "holds out 2 of 8"),
        (
            lambda: emjax.run(by_hand(), emjax.Data.of(DATA.meanings + 1), 5),
            r"largest values \[4, 4\]",
        ),
        (lambda: by_hand(channel=channels.Gumbel), "the class Gumbel, not an instance"),
        (lambda: emjax.Data.of([[0, 1], [2]]), "The rows differ in length"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(emjax.Error, match=message):
        mistake()
