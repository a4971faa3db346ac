"""Agents play by their environment's rules, and the results say what happened to each."""

from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax.api.opening import OPENER
from emjax.authoring.assembly import assemble
from emjax.environments import Discrete
from emjax.environments.adapter import Adapter
from emjax.games.unrolling import Deal
from examples.vault import Heist, Vault
from tests.support import built_from, read_csv, thorough

KEY = jax.random.key(0)
TINY = {"width": 8, "batch_size": 16, "eval_episodes": 64}
QUICK = TINY | {"seeds": 1, "steps": 2}


def playing(environment):
    return type("Own", (emjax.Episodes,), {"make_environment": lambda self: environment})


def first_episodes(kind, episodes=64, **settings):
    """Those of untrained agents in training, who try every action that they may."""
    learner, data = built_from(kind, **TINY | settings)

    def play():
        agents = emjax.learners.Agents(learner.cast, learner.init(KEY, data).params, KEY)
        return learner.game.unrolling(agents).play(KEY, Deal(jnp.arange(episodes)))

    return jax.device_get(jax.jit(play)())


class Levers:
    """Lever 0 is never legal. Each agent is paid its lever, and the first is done after a step."""

    max_steps = 3

    def __init__(self, agents=("left", "right")):
        self.agents = agents

    def action_space(self, name):
        return Discrete(4)

    def get_legal_moves(self, state):
        return dict.fromkeys(self.agents, jnp.array([0, 1, 1, 1]))

    def reset(self, key):
        return dict.fromkeys(self.agents, jnp.ones(1)), 0

    def step_env(self, key, step, actions):
        dones = {self.agents[0]: True, "__all__": step == 2}
        return self.reset(key)[0], step + 1, actions, dones, {}


def test_only_legal_moves_are_made_even_by_one_who_is_idle():
    assert np.unique(first_episodes(playing(Levers())).action[..., 1]).tolist() == [1, 2, 3]
    assert np.unique(first_episodes(playing(Levers()), idle="right").action[..., 1]) == [1]


@pytest.mark.parametrize("pays_after_done", [False, True])
def test_an_agent_whose_part_has_ended_neither_acts_nor_is_paid(pays_after_done):
    levers = Levers()
    levers.pays_after_done = pays_after_done
    steps = first_episodes(playing(levers))
    assert np.unique(steps.action[1:, :, 0]) == [1]
    assert np.unique(steps.reward[1:, :, 0]) == [pays_after_done]
    assert steps.reward[0].min() == steps.reward[..., 1].min() == 1


@pytest.mark.parametrize("agents", [("critic", "actor"), ("red-1", "agent_0")])
def test_agents_of_any_names_have_weights_of_their_own(agents):
    learner, data = built_from(playing(Levers(agents)), **TINY)
    state = jax.eval_shape(learner.init, KEY, data)
    assert len(set(learner.cast.roles.values())) == len(state.params) - 1 == 2
    assert "batch_reward" in jax.eval_shape(learner.step, KEY, state, data)[1]


@pytest.mark.slow
def test_one_of_several_who_share_their_weights_cannot_be_frozen():
    with pytest.raises(emjax.Error, match=r"player_1, player_2 too.*--freeze=shared"):
        emjax.build(emjax.Episodes, freeze="player_0")
    for flags in ({"freeze": "shared"}, {"freeze": "player_0", "sharing": "none"}):
        assert emjax.build(emjax.Episodes, **flags)


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [1, thorough(2)])
def test_episodes_that_are_cut_short_are_counted_and_get_no_verdict(tmp_path, horizon):
    results = emjax.train(Heist, **QUICK | {"seeds": 2}, horizon=horizon, workdir=tmp_path)
    assert [row["cut_short"] for row in results.rows] == [1, 1]
    page = emjax.report(tmp_path).read_text("utf-8")
    assert "episodes were cut short by --horizon" in page
    assert "does not matter" not in page


@pytest.mark.slow
def test_the_share_that_is_cut_short_is_that_of_the_episodes():
    class Uneven(Vault):
        def step_env(self, key, state, actions):
            *found, _, info = super().step_env(key, state, actions)
            return *found, {"__all__": state[0] < 3}, info

    for horizon, share in ((2, 0.7), (3, 0)):  # Three steps are all that it allows.
        learner, data = built_from(playing(Uneven()), width=8, horizon=horizon)
        found = jax.jit(lambda x=learner, y=data: x.evaluate(KEY, x.init(KEY, y), y))()
        assert found["cut_short"] == pytest.approx(share, abs=0.02)


@pytest.mark.slow
def test_a_branch_repeats_the_flags_that_its_agents_depend_on(tmp_path):
    levers = Levers()
    levers.max_steps = 20  # From 16 on, the horizon changes no shape.
    kind, own = playing(levers), {"idle": "left", "horizon": 18, "link": "none"}
    emjax.train(kind, **QUICK | own, workdir=tmp_path / "parent")
    branch = QUICK | {"init_from": tmp_path / "parent", "workdir": tmp_path / "branch"}
    for name, value in own.items():
        with pytest.raises(emjax.Error, match=f"trained with --{name}={value}, and"):
            emjax.train(kind, **branch, **{n: x for n, x in own.items() if n != name})
    assert emjax.train(kind, **branch | own).rows


class Doors:
    """A caller tells a runner which door is open. The house loses the little that they win."""

    agents = ("caller", "runner", "house")
    max_steps = 2

    def action_space(self, name):
        return Discrete(2 if name == "runner" else 1)

    def reset(self, key):
        door = jax.random.randint(key, (), 0, 2)
        return {"caller": jax.nn.one_hot(door, 2), "runner": 0, "house": 0}, (door, 0)

    def step_env(self, key, state, actions):
        door, step = state
        won = 1e-4 * ((step == 1) & (actions["runner"] == door))
        seen = {"caller": jnp.zeros(2), "runner": 1, "house": 1}
        rewards = {"caller": won, "runner": won, "house": -2 * won}
        return seen, (door, step + 1), rewards, {"__all__": step == 1}, {}


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    settings = {"width": 16, "batch_size": 64, "seeds": 3, "steps": 250, "eval_episodes": 1000}
    return emjax.train(playing(Doors()), **settings, workdir=tmp_path_factory.mktemp("rivals"))


@pytest.mark.slow
def test_each_rival_has_its_returns_and_the_verdict_rests_on_them(rivals):
    for row in rivals.rows:
        assert row["reward"] == pytest.approx(0, abs=1e-9)
        assert row["reward.runner"] > 9e-5 > 6e-5 > row["reward_scrambled.runner"]
        assert row["reward_muted.house"] == pytest.approx(-2 * row["reward_muted.caller"], rel=1e-4)
    assert "-0.00020 ± " in str(rivals)
    page = emjax.report(rivals.workdir).read_text("utf-8")
    assert "The talk matters: scrambling the messages costs" in page
    assert "of the return of caller, runner" in page


@pytest.mark.slow
@pytest.mark.figures
def test_every_point_and_figure_of_the_report_can_be_read(tmp_path):
    from emjax.reporting import curves, reading, scores

    class Pennies(Vault):
        def step_env(self, key, state, actions):
            seen, state, rewards, *rest = super().step_env(key, state, actions)
            return seen, state, {name: 1e-4 * x for name, x in rewards.items()}, *rest

    settings = {"seeds": 2, "steps": 40, "eval_every": 20, "eval_episodes": 1000}
    emjax.train(playing(Pennies()), **settings, workdir=tmp_path)
    found = reading.read_study([tmp_path], OPENER)
    for picture in (next(scores.box_plots(found)), next(curves.learning(found))):
        assert len(picture.figure.axes) == 3
        for axes in picture.figure.axes:
            assert all(axes.viewLim.contains(*x) for x in axes.dataLim.get_points())
    emjax.report(tmp_path)
    (summary,) = read_csv(tmp_path / "report/summary.csv")
    assert 5e-6 < float(summary["scrambled"].split()[0]) < 2e-5
    assert "reward.thief" not in summary  # It is no other than the mean.


JAXMARLS_STEPS = {
    **{f"MPE_simple{x}_v3": 26 for x in ("", "_tag", "_spread", "_crypto", "_push", "_adversary")},
    **{"MPE_simple_reference_v3": 26, "MPE_simple_speaker_listener_v4": 26, "switch_riddle": 6},
    **{"SMAX": 101, "HeuristicEnemySMAX": 101, "hanabi": 92, "coin_game": 100},
    **{"overcooked": 400, "overcooked_v2": 400},
}


def test_a_state_may_compare_itself_with_arrays():
    @jax.tree_util.register_dataclass
    @dataclass(eq=False)
    class Wrapped:
        inner: object

        def __eq__(self, other):
            return jnp.all(jnp.array([True]))

    class Wrapping(Vault):
        def reset(self, key):
            seen, state = super().reset(key)
            return seen, {"wrapped": Wrapped(state)}

        def step_env(self, key, state, actions):
            seen, state, *rest = super().step_env(key, state["wrapped"].inner, actions)
            return seen, {"wrapped": Wrapped(state)}, *rest

    state, _ = jax.jit(Adapter(Wrapping()).reset)(KEY)
    chex.assert_trees_all_equal(state["wrapped"].inner, Adapter(Vault()).reset(KEY)[0])


@pytest.mark.oracle
def test_the_others_of_jaxmarls_environments_are_refused_with_their_cause():
    from emjax.environments.jaxmarl import make

    make("MPE_simple_v3", ())  # This imports the package without its noise.
    import jaxmarl

    causes = "It is a Box|It is a MultiDiscrete|as strings|needs another package|needs arguments"
    for name in set(jaxmarl.registered_envs) - set(JAXMARLS_STEPS):
        with pytest.raises(emjax.Error, match=causes):
            assemble(emjax.Episodes(environment=name))


@pytest.mark.oracle
@pytest.mark.parametrize("name", JAXMARLS_STEPS)
def test_jaxmarls_environments_play_to_their_end_by_their_own_rules(name):
    """Random play through the adapter, beside the environment's own `step_env`."""
    from emjax.environments.jaxmarl import make

    adapter = Adapter(environment := make(name, ()))
    assert emjax.Episodes(environment=name).rules().horizon == JAXMARLS_STEPS[name]

    def step(carry, key):
        state, moment = carry
        actions = jax.random.categorical(key, jnp.where(moment.allowed, 0, -jnp.inf))
        named, goes_on = dict(zip(adapter.agents, actions, strict=True)), moment.is_playing.any()
        _, _, rewards, dones, _ = environment.step_env(key, state, named)
        is_legal = jnp.array(True)
        if name == "hanabi" or "SMAX" in name:
            masks = getattr(environment, "get_legal_moves", environment.get_avail_actions)(state)
            is_legal = jnp.array([masks[x][own] for x, own in named.items()], bool).all()
        *carry, paid, _ = adapter.step(key, state, moment, actions)
        due = jnp.array([rewards[x] for x in adapter.agents], float).ravel()
        return tuple(carry), (paid, due * goes_on, is_legal | ~goes_on, dones["__all__"])

    def episode(key):
        keys = jax.random.split(key, JAXMARLS_STEPS[name])
        return jax.lax.scan(step, adapter.reset(key), keys)[1]

    paid, due, is_legal, is_done = jax.jit(episode)(KEY)
    np.testing.assert_allclose(paid, due, atol=1e-5)
    assert is_legal.all()
    assert is_done.any()
    if name.startswith(("MPE", "over", "coin")):  # These end only by their clock.
        assert not is_done[:-1].any()
