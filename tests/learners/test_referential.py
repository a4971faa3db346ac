import chex
import jax
import numpy as np
import pytest

import emjax
from emjax.authoring.assembly import assemble
from tests.support import TINY, built, built_from, read_language, slow, states

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "agents",
    [
        {"arch": "lstm", "attention": "both", "baseline": "none"},
        slow(
            {"arch": "transformer", "listener_arch": "gru", "attention": "speaker", "heads": 2}
            | {"encoder": "concat", "baseline": "moving_average"}
        ),
    ],
    ids=lambda agents: "-".join(map(str, agents.values())),
)
@pytest.mark.usefixtures("optimised")
def test_agents_learn_and_load_back(agents, tmp_path):
    settings = TINY | agents | {"width": 32, "learning_rate": 1e-3}
    results = emjax.train(emjax.OneHot, **settings, steps=2000, seeds=2, workdir=tmp_path)
    assert all(row["train_acc"] > 0.75 for row in results.rows)  # chance is 0.25

    row = results.rows[1]
    meanings, messages, holdout = map(np.array, read_language(tmp_path, row))
    speaker, listener = emjax.load(tmp_path, seed=1)
    np.testing.assert_array_equal(speaker(meanings), messages)
    assert row["topsim"] == pytest.approx(emjax.metrics.topsim(meanings, messages))
    # Four objects are held out, so their only round has them all as candidates.
    chosen = listener(messages[holdout], meanings[holdout])
    assert np.mean(chosen == np.arange(4)) == pytest.approx(row["gen_acc"])
    own = np.stack([np.roll(meanings[holdout], i, axis=0) for i in range(4)])
    np.testing.assert_array_equal(listener(messages[holdout], own), (chosen + np.arange(4)) % 4)
    for bad in ([[0, 4]], [[0, -1]], [[0.5, 1]], [[0, 1, 2]], [[0, 1], [2]]):
        with pytest.raises(emjax.Error, match="objects"):
            speaker(bad)


def test_a_seed_has_the_same_split_in_every_setting():
    def split(key, **settings):
        learner, data = built_from(emjax.OneHot, **settings)
        return jax.jit(lambda data: learner.init(key, data).split)(data)

    chex.assert_trees_all_equal(split(KEY), split(KEY, arch="lstm", attention="none", width=8))
    assert set(split(KEY).holdout.rows.tolist()) != set(
        split(jax.random.key(1)).holdout.rows.tolist()
    )


@pytest.mark.parametrize("arch", ["lstm", "transformer"])
def test_any_number_of_attributes_and_the_shortest_message(arch):
    point = emjax.OneHot(arch=arch, attributes=5, values=10, message_length=1, start_symbol="zero")
    learner, data = built(point)
    state = jax.eval_shape(learner.init, KEY, data)
    chex.assert_trees_all_equal_shapes(jax.eval_shape(learner.step, KEY, state, data)[0], state)
    chex.assert_shape(jax.eval_shape(learner.language, state, data).messages, (100_000, 1))


def test_the_moving_average_follows_the_updated_speaker():
    point = emjax.OneHot(**TINY, ema_decay=0.75, learning_rate=0.1)
    learner, data = built(point)
    before = jax.jit(learner.init)(KEY, data)
    after, _ = jax.jit(learner.step)(KEY, before, data)
    expected = jax.tree.map(
        lambda old, new: 0.75 * old + 0.25 * new,
        before.terms["speaker_loss"]["kl"],
        after.params["speaker"],
    )
    chex.assert_trees_all_close(after.terms["speaker_loss"]["kl"], expected, atol=1e-6)


@pytest.mark.slow
def test_no_held_out_object_reaches_any_phase_of_a_chain():
    point = emjax.OneHot(**TINY | {"arch": "gru"}, generations=2)
    seen, data = states(point), assemble(point).inputs.read()
    scrambled = data._replace(meanings=data.meanings.copy())
    scrambled.meanings[np.asarray(seen[0][0].split.holdout.rows)] = 0
    chex.assert_trees_all_equal(states(point, scrambled)[-1][1].params, seen[-1][1].params)
    assert seen[1][0].lesson.size == round(0.4 * 12)
