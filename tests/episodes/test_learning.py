"""PPO against closed forms, and sweeps of episodes."""

import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emjax
from emjax import losses
from emjax.interaction import Batch
from emjax.learners import Agents
from examples.vault import Heist, Vault
from tests.episodes.own import WORLDS, Own
from tests.support import built_from, read_csv

KEY = jax.random.key(0)
TINY = {"width": 8, "batch_size": 16, "vocab_size": 4}


@pytest.mark.parametrize("decay", [0, 0.7, 1])
def test_advantages_are_the_weighted_mean_of_the_estimates_over_n_steps(decay):
    rewards, values = np.random.default_rng(0).normal(size=(2, 6, 3))
    ended, expected = np.vstack([values, np.zeros(3)]), []
    for start in range(6):
        left = 6 - start
        estimates = [
            0.9 ** np.arange(n) @ rewards[start : start + n] + 0.9**n * ended[start + n]
            for n in range(1, left + 1)
        ]
        weights = [*((1 - decay) * decay**n for n in range(left - 1)), decay ** (left - 1)]
        expected.append(np.dot(weights, estimates) - values[start])
    np.testing.assert_allclose(losses.advantages(rewards, values, 0.9, decay), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "slope"),
    [(1.1, 2, -2.2, -2.2), (1.5, 2, -2.4, 0), (0.5, 2, -1, -1), (0.5, -2, 1.6, 0), (1.5, -2, 3, 3)],
)
def test_the_clipped_loss_stops_only_a_move_that_has_gone_far_enough(ratio, advantage, loss, slope):
    def clipped(log_prob):
        return losses.clipped_policy(log_prob, jnp.float32(-1), jnp.float32(advantage), 0.2)

    found = jax.value_and_grad(clipped)(jnp.log(ratio) - 1)
    assert list(map(float, found)) == pytest.approx([loss, slope], abs=1e-5)


def relived(experiment, **settings):
    """The gradients and the record of the first update, on episodes that were just played."""
    learner, data = built_from(experiment, **TINY | settings)

    @jax.jit
    def first():
        state = learner.init(KEY, data)
        past = learner.game.experience(
            KEY[None], Agents(learner.cast, state.params, KEY), jnp.zeros((1, 16, 1))
        )
        rows, past = jnp.arange(16), jax.tree.map(lambda x: x[0], past)
        return learner.objective.gradients(
            jax.random.key(1), state, lambda: Batch(rows, rows, None, aux=past)
        )

    grads, feedback = first()
    return grads, feedback.interaction


@pytest.mark.slow
@pytest.mark.parametrize("link", ["gumbel", "rl", "none"])
def test_the_scout_learns_through_the_channel_and_a_replay_is_what_was_played(link):
    grads, played = relived(
        Heist, link=link, entropy_weight=0, **{"noise": 0.3} if link != "none" else {}
    )
    assert (optax.tree.norm(grads["scout"]) > 1e-6) == (link != "none")
    actions, messages = played.turns
    assert (messages.old_log_prob is None) == (link == "gumbel")
    for turn in (actions, messages)[: 1 + (link != "gumbel")]:
        np.testing.assert_allclose(turn.log_prob, turn.old_log_prob, atol=1e-5)
    # The scout has one action, and nobody hears the last step's messages.
    assert not np.reshape(actions.advantage, (3, 16, 2))[..., 0].any()
    assert not np.reshape(messages.advantage, (3, 16, 2))[-1].any()


@pytest.mark.slow
def test_the_scale_and_the_level_of_the_rewards_make_no_difference():
    class Rich(Vault):
        def step_env(self, key, state, actions):
            seen, state, rewards, *rest = super().step_env(key, state, actions)
            return seen, state, {name: 500 * x - 20 for name, x in rewards.items()}, *rest

    class Richer(Heist):
        def make_environment(self):
            return Rich()

    chex.assert_trees_all_close(relived(Richer)[0], relived(Heist)[0], atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_a_sweep_learns_the_vault_resumes_grows_loads_and_reports(tmp_path):
    settings = {"eval_episodes": 1000, "tensorboard": True, "workdir": tmp_path}
    emjax.train(Heist, **settings, seeds=2, steps=250)
    rows = emjax.train(Heist, **settings, seeds=3, steps=500).rows
    assert np.mean([row["reward"] for row in rows]) > 0.8
    assert all(row["reward_scrambled"] < 0.15 and row["influence"] > 1 for row in rows)
    assert [row["step"] for row in read_csv(tmp_path / "curves.csv")].count("250") == 3
    assert list(tmp_path.glob("tensorboard/*/events*"))

    team = emjax.load(tmp_path, seed=0)
    played = team.play(1000, seed=1)
    entered = played.actions[:, -1, 1] == played.seen[:, 0, 0].argmax(axis=-1)
    assert entered.mean() == played.rewards[..., 1].sum(axis=1).mean()
    assert entered.mean() == pytest.approx(rows[0]["reward"], abs=0.06)
    assert team.play(1000, hearing="scrambled").rewards.sum(axis=1).mean() < 0.15
    line = (tmp_path / "languages/setting0_seed0_generation1.jsonl").read_text().splitlines()[-1]
    assert json.loads(line)["meaning"][:2] == [1, 2]

    page = emjax.report(tmp_path).read_text("utf-8")
    assert "The talk matters: scrambling the messages costs 0." in page
    steps = read_csv(tmp_path / "report/setting0_seed0_episode_steps.csv")
    assert steps[3]["Heard"] == f"{steps[0]['Said']} from scout"


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_the_riddle_is_solved_only_by_talking(tmp_path):
    rows = emjax.train(emjax.Episodes, seeds=2, steps=500, eval_every=500, workdir=tmp_path).rows
    # No policy can pass 540 / 729 unless something leaks, and 0.56 needs the channel.
    assert all(0.6 < row["reward"] < 0.76 and row["reward_muted"] < 0.56 for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_each_agent_of_an_environment_is_a_role(world):
    learner, data = built_from(Own, world=world, horizon=4, link="rl", **TINY)
    assert set(jax.eval_shape(learner.init, KEY, data).params) >= {"critic"}
    assert learner.game.roles == tuple(WORLDS[world].agents)
