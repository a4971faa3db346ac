"""What reaches an actor: the channel's delay and pooling, silence, turnover and observations."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import emjax
from emjax.environments import Discrete
from emjax.games.experience import estimates
from emjax.games.unrolling import Deal
from emjax.learners import Agents
from emjax.losses import length_log_prob
from examples.lookout import Passage
from examples.maze import Maze
from examples.vault import Heist
from tests.episodes.test_learning import relived
from tests.support import built_from

KEY = jax.random.key(0)
STEPS, VOCAB = 5, 8


class Choir:
    """Three agents with an action for each symbol."""

    agents, max_steps = ("a", "b", "c"), STEPS

    def action_space(self, name):
        return Discrete(VOCAB)

    def reset(self, key):
        return dict.fromkeys(self.agents, 1.0), 0

    def step_env(self, key, step, actions):
        rewards = dict.fromkeys(self.agents, 1.0)
        return self.reset(key)[0], step + 1, rewards, {"__all__": False}, self.info(step)

    def info(self, step):
        return {}


class Shifts(Choir):
    """Agent a is away in step 2. Another takes b's place in step 3. And c begins in step 1."""

    def who_starts(self, step):
        return {"a": True, "b": True, "c": False}

    def info(self, step):
        alive = jnp.array([step != 1, True, True])
        return {"alive": alive, "completed": {"a": step == 1, "b": step == 2, "c": False}}


class Singer(nn.Module):
    """It says its role plus the step. Its action logits are what it hears, or else its age."""

    tells_age: bool = False

    def start(self, episodes):
        return jnp.zeros(len(episodes))

    def __call__(self, age, seen, heard, role, step):
        logits = age[:, None] + jnp.zeros(VOCAB) if self.tells_age else heard.sum(axis=(1, 2))
        return age + 1, logits, jax.nn.one_hot(role + step, VOCAB)[:, None]


def learner_of(environment, actor=None, **settings):
    @dataclass(frozen=True, kw_only=True)
    class Own(emjax.Episodes):
        def make_environment(self):
            return environment

        def agents(self):
            return super().agents() | (dict.fromkeys(self.roles().values(), actor) if actor else {})

    return built_from(Own, **{"vocab_size": VOCAB, "width": 8, "batch_size": 4} | settings)[0]


def sung(environment, actor=None, **settings):
    """One episode in testing, [steps, agents, ...]."""
    learner = learner_of(environment, actor or Singer(), **settings)

    def play():
        agents = Agents(learner.cast, learner.init(KEY, None).params)
        return learner.game.unrolling(agents).play(KEY, Deal(jnp.arange(1)))

    return jax.tree.map(lambda x: np.array(x[:, 0]), jax.jit(play)())


def from_the_others(delay):
    """[steps, hearers, vocab]"""
    found = np.zeros((STEPS, 3, VOCAB))
    for step, hearer, sender in np.ndindex(STEPS, 3, 3):
        if hearer != sender and step >= delay:
            found[step, hearer, sender + step - delay] += 1
    return found


@pytest.mark.parametrize(("delay", "pooling"), [(0, "apart"), (1, "sum"), (3, "mean")])
def test_a_message_arrives_after_the_delay(delay, pooling):
    heard = sung(Choir(), delay=delay, pooling=pooling).action_logits
    np.testing.assert_allclose(heard, from_the_others(delay) / (2 if pooling == "mean" else 1))


def test_an_empty_message_is_not_heard_and_does_not_count_in_a_mean():
    heard = sung(Choir(), delay=0, pooling="mean", lengths="variable").action_logits
    assert heard[0, 1].tolist() == np.eye(VOCAB)[2].tolist()  # Agent a is silent in step 0.
    np.testing.assert_allclose(heard[1:], from_the_others(0)[1:] / 2)


def test_attention_shares_a_weight_of_1_among_those_who_are_heard_for_any_actor():
    heard = sung(Choir(), pooling="attention").action_logits
    assert ((heard > 0) == (from_the_others(1) > 0)).all()
    np.testing.assert_allclose(heard.sum(axis=-1)[1:], 1, atol=1e-5)
    assert np.abs(heard[heard > 0] - 0.5).max() > 0.01


def test_the_chance_of_a_length_is_that_of_all_the_messages_that_have_it():
    logits = jax.random.normal(KEY, (3, 4))
    chances, expected = np.array(jax.nn.softmax(logits)), np.zeros(4)
    for symbols in np.ndindex(4, 4, 4):
        expected[(*symbols, 0).index(0)] += chances[range(3), symbols].prod()
    messages = jax.nn.one_hot(jnp.array([[0, 0, 0], [2, 0, 0], [3, 1, 0], [1, 1, 2]]), 4)
    np.testing.assert_allclose(np.exp(length_log_prob(logits, messages)), expected, rtol=1e-5)


def test_a_cost_needs_a_channel_that_draws_its_symbols():
    with pytest.raises(emjax.Error, match="--length_cost needs a channel that draws"):
        emjax.build(Heist, link="softmax", lengths="variable", length_cost=0.05)


def test_real_vectors_arrive_as_they_are_sent():
    heard = sung(Choir(), link="continuous").action_logits
    np.testing.assert_allclose(heard, np.tanh(1) * from_the_others(1), atol=1e-6)


def test_the_absent_are_not_heard_and_a_newcomer_remembers_nothing():
    steps = sung(Shifts(), Singer(tells_age=True))
    ages = np.where(steps.moment.is_playing, steps.action_logits[..., 0], -1)
    assert ages.T.tolist() == [[0, 1, -1, 0, 1], [0, 1, 2, 0, 1], [-1, 0, 1, 2, 3]]
    senders = [np.flatnonzero(x.any(axis=0)).tolist() for x in steps.moment.hears]
    assert senders == [[], [0, 1], [1, 2], [2], [0, 1, 2]]
    assert not steps.moment.hears[2, 0].any()


def test_a_return_ends_when_its_agent_leaves():
    steps = jax.tree.map(lambda x: x[:, None], sung(Shifts()))
    playing, nothing = steps.moment.is_playing, jnp.zeros_like(steps.reward)
    found = estimates(steps, steps.reward, nothing, playing, 1.0, 1.0, are_alike=True)
    returns = np.array([[2, 1, np.nan, 2, 1], [3, 2, 1, 2, 1], [np.nan, 4, 3, 2, 1]]).T
    expected = returns - np.nanmean(returns, axis=1, keepdims=True)
    expected = np.nan_to_num(expected / np.nanstd(expected))
    np.testing.assert_allclose(found.advantages[:, 0], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 1])
def test_one_who_is_never_there_learns_nothing(delay):
    class Missing(Shifts):
        def info(self, step):
            return {"alive": [True, True, False]}

    learner = learner_of(Missing(), delay=delay)
    grads = jax.jit(lambda: learner.gradients(KEY, learner.init(KEY, None), None)[0])()
    assert optax.tree.norm(grads["c"]) == 0 < optax.tree.norm(grads["a"])


def test_the_numbers_in_info_are_columns_of_the_last_step():
    class Counting(Choir):
        def step_env(self, key, step, actions):
            *found, _, _ = super().step_env(key, step, actions)
            info = {"lap": step, "steps": {"a": 1, "b": 2, "c": 6}, "map": jnp.eye(2), "by": "me"}
            return *found, {"__all__": step == 2}, info

    learner = learner_of(Counting(), Singer(), eval_episodes=4)
    found = jax.jit(lambda: learner.evaluate(KEY, learner.init(KEY, None), None))()
    assert (found["lap"], found["lap_scrambled"], found["info_steps"]) == (2, 2, 3)
    assert not {"map", "by", "steps"} & set(found)


@pytest.mark.slow
def test_a_metric_takes_the_place_of_a_number_in_info_with_its_name(tmp_path):
    class Judged(Maze):
        def metrics(self):
            return super().metrics() | {"success": lambda language: 7.0}

    emjax.train(Judged, seeds=1, steps=1, batch_size=4, eval_episodes=4, workdir=tmp_path)
    header, row = (x.split(",") for x in (tmp_path / "results.csv").read_text("utf-8").splitlines())
    assert [float(x) for name, x in zip(header, row, strict=True) if name == "success"] == [7]


def test_an_actor_gets_its_observation_as_it_was_given_and_needs_only_its_own_actions():
    class Gallery(Choir):
        def action_space(self, name):
            return Discrete(3 if name == "a" else VOCAB)

        def reset(self, key):
            picture = jnp.arange(24, dtype=jnp.uint8).reshape(4, 2, 3)
            return {"a": {"picture": picture, "mood": 7}, "b": 0.0, "c": 0.0}, 0

    class Viewer(nn.Module):
        def __call__(self, memory, seen, heard, observation):
            assert (observation["picture"].dtype, observation["mood"].shape) == (jnp.uint8, (1,))
            return memory, jnp.float32(observation["picture"][:, 3, 1]), jnp.zeros((1, 1, VOCAB))

    class Own(emjax.Episodes):
        def make_environment(self):
            return Gallery()

        def agents(self):
            return super().agents() | {"a": Viewer()}

    learner, _ = built_from(Own, vocab_size=VOCAB, width=8)
    agents = Agents(learner.cast, jax.jit(learner.init)(KEY, None).params)
    steps = learner.game.unrolling(agents).play(KEY, Deal(jnp.arange(1)))
    assert steps.action_logits[1, 0, 0, :3].tolist() == [21, 22, 23]


def test_an_argument_that_no_actor_can_have_is_named():
    class Curious(nn.Module):
        def __call__(self, memory, seen, heard, state):
            return memory

    with pytest.raises(emjax.Error, match=r"takes `state`.*observation, role, last_action, step"):
        sung(Choir(), Curious())


@pytest.mark.slow
@pytest.mark.parametrize("link", ["gumbel", "rl", "continuous"])
def test_without_a_delay_a_replay_is_what_was_played_and_the_scout_learns(link):
    grads, played = relived(Heist, link=link, delay=0, action_entropy_weight=0, entropy_weight=0)
    assert optax.tree.norm(grads["scout"]) > 1e-6
    np.testing.assert_allclose(played.turns[0].log_prob, played.turns[0].old_log_prob, atol=1e-5)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("link", ["gumbel", "straight_through", "rl"])
def test_with_a_cost_only_the_one_who_has_something_to_say_speaks(tmp_path, link):
    cost = {"link": link, "lengths": "variable", "length_cost": 0.05}
    budget = {"seeds": 1, "eval_episodes": 1000, "eval_every": 1000}
    (row,) = emjax.train(Heist, **cost, **budget, workdir=tmp_path).rows
    assert row["reward"] > 0.6 > 0.15 > row["reward_muted"]
    assert (emjax.load(tmp_path).play(100).messages[:, :2, 1] > 0).mean() < 0.1
    assert row["mean_length"] < 0.55


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_the_lookout_tells_what_is_in_its_picture(tmp_path):
    (row,) = emjax.train(Passage, seeds=1, eval_every=500, workdir=tmp_path).rows
    assert row["reward"] > 0.6 > 0.25 > row["reward_scrambled"]
