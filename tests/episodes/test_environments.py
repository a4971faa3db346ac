"""The built-in environments against their known values, and the mistakes of users' own."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax import environments
from emjax.environments.adapter import Adapter
from examples.vault import Heist, Vault
from tests.episodes.own import Keypad
from tests.support import built_from

KEY = jax.random.key(0)


def returns(environment, policy, episodes=20_000):
    """Of `policy(state, step)`, which gives every agent's action."""
    adapter = Adapter(environment)

    def episode(key):
        (state, moment), total = adapter.reset(key), 0
        for step in range(environment.max_steps):
            own = jax.random.fold_in(key, step)
            state, moment, reward, _ = adapter.step(own, state, moment, policy(state, step))
            total += reward
        return total

    return np.array(jax.jit(jax.vmap(episode))(jax.random.split(KEY, episodes)))


@pytest.mark.slow
@pytest.mark.parametrize("players", [3, 4])
def test_the_riddle_pays_what_counting_all_the_orders_of_visits_gives(players):
    riddle, days = environments.SwitchRiddle(players), 4 * players - 6
    orders = np.indices((players,) * days, np.int8).reshape(days, -1)
    bound = np.mean(np.all([(orders == x).any(axis=0) for x in range(players)], axis=0))
    assert bound == pytest.approx({3: 540 / 729, 4: 0.781}[players], abs=5e-4)
    knowing = returns(riddle, lambda room, day: jnp.full(players, room.have_visited.all(), int))
    waiting = returns(riddle, lambda room, day: jnp.full(players, day == days - 1, int))
    assert (knowing.mean(), waiting.mean()) == pytest.approx((bound, 2 * bound - 1), abs=0.02)


def test_a_visitor_hears_only_the_last_one():
    adapter = Adapter(environments.SwitchRiddle())
    room, moment = adapter.reset(KEY)
    assert not moment.hears.any()
    later, then, _, _ = adapter.step(jax.random.key(1), room, moment, jnp.zeros(3, int))
    assert np.argwhere(then.hears).tolist() == [[later.visitor, room.visitor]]
    assert np.flatnonzero(then.has_choice) == np.flatnonzero(then.seen) == later.visitor


def test_tiny_hanabi_has_an_optimum_of_10_and_pays_8_to_those_who_ignore_the_cards():
    payoffs, cards = environments.tiny_hanabi.PAYOFFS, list(np.ndindex(2, 2))
    values = {
        (first, second): np.mean(
            [payoffs[a, b, first[a], second[3 * b + first[a]]] for a, b in cards]
        )
        for first in itertools.product(range(3), repeat=2)
        for second in itertools.product(range(3), repeat=6)
    }
    (first, second), blind = max(values, key=values.get), payoffs.mean(axis=(0, 1)).max()
    assert (values[first, second], blind) == (10, 8)

    def best(table, step):
        reply = jnp.array(second)[3 * table.cards[1] + table.opening]
        return jnp.array([jnp.array(first)[table.cards[0]], reply])

    assert (returns(environments.TinyHanabi(), best, 64) == 10).all()


def test_a_trade_pays_only_if_both_name_it_and_a_matrix_pays_each_its_own():
    trade = environments.TradeComm(3)
    assert (returns(trade, lambda talk, step: 3 * talk.deal + talk.deal[::-1], 64) == 1).all()
    guessing = returns(trade, lambda talk, step: 3 * talk.deal)
    assert guessing.mean() == pytest.approx(1 / 9, abs=0.01)
    fixed = returns(environments.MatrixGame(), lambda talk, step: jnp.array([0, 1]))
    np.testing.assert_allclose(np.cov(fixed.T), 9 * np.eye(2), atol=0.4)


def test_an_episode_that_has_ended_pays_no_more_and_has_no_choices():
    adapter = Adapter(Keypad())
    state, moment = adapter.reset(KEY)
    assert moment.allowed.sum(axis=1).tolist() == [2, 7]
    right, paid = jnp.array([0, state["digit"]]), []
    for _ in range(2):
        state, moment, reward, _ = adapter.step(KEY, state, moment, right)
        paid.append(reward.tolist())
    assert (paid, state["waited"]) == ([[1000, 1000], [0, 0]], 0.5)
    assert not moment.has_choice.any()
    assert not moment.hears.any()


def stepping(change):
    return {"step_env": lambda self, *inputs: change(*Vault.step_env(self, *inputs))}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"agents": "ab"}, "Mine.agents must list"),
        ({"max_steps": 0}, "Give --horizon"),
        ({"action_space": lambda self, name: SimpleNamespace(shape=(2,))}, "discrete actions"),
        ({"reset": lambda self, key: Vault().reset(key)[0]}, r"must give \(observations, state\)"),
        ({"who_hears": lambda self, state: np.ones(2)}, "Who hears whom must be"),
        ({"get_avail_actions": lambda self, state: {"scout": [1]}}, "has none for 'thief'"),
        ({"reset": lambda self, key, meaning: None}, r"must take \(key\), without meanings"),
        ({"action_names": lambda self, name: ["one"]}, "a name for each of its 10 actions"),
        ({"as_grid": lambda self, state: ["ab", "c"]}, "rows of one length"),
        (stepping(lambda *x: (*x[:4], {"alive": np.ones(3)})), "a bool for each of the 2 agents"),
        (stepping(lambda *x: x[:4]), "must give .*dones, info"),
        (stepping(lambda a, b, c, d, e: (a, b, c["thief"], d, e)), "rewards as a dict"),
        (stepping(lambda a, b, c, d, e: (a, b, c, {}, e)), '"__all__"'),
        (stepping(lambda a, b, c, d, e: (a, b[0], c, d, e)), "a state with the shapes"),
        (stepping(lambda a, b, c, d, e: (a | {"thief": a["scout"]}, b, c, d, e)), "10 numbers"),
        (stepping(lambda a, b, c, d, e: (a, b, c if b[1] > 1 else c, d, e)), "use jnp.where"),  # noqa: RUF034
    ],
)
def test_a_mistake_in_an_environment_is_named_before_anything_is_written(tmp_path, parts, message):
    class Own(Heist):
        def make_environment(self):
            return type("Mine", (Vault,), parts)()

    with pytest.raises(emjax.Error, match=message):
        emjax.train(Own, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": 2}, "--layers is not a setting"),
        ({"holdout_fraction": 0.5}, "--holdout_fraction needs a class with meanings"),
        ({"language_of": "warden"}, "--language_of=warden is none of the agents"),
        ({"members": 2, "generations": 2}, "--members=2 needs --generations=1"),
        ({"graph": "ring"}, "--graph needs .* several --members"),
        ({"link": "continuous", "lengths": "variable"}, "--lengths needs a --link with symbols"),
        ({"environment_options": "rooms=2"}, "names rooms. switch_riddle has these: none"),
        ({"environment": "prey_easy", "environment_options": "size=x"}, "size=x is not a whole"),
        ({"environment": "junction_easy", "environment_options": "roads=3"}, "roads must be 0, 1"),
        ({"items": 5}, "--items needs --environment=trade_comm"),
        ({"batch_size": 9}, "--minibatches=2 must divide"),
        ({"idle": "warden"}, "--idle=warden is none of the agents player_0"),
        ({"freeze": "warden"}, "--freeze=warden: There is no agent"),
    ],
)
def test_a_flag_that_does_not_fit_is_named(settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.build(emjax.Episodes, **settings)


def test_without_jaxmarl_its_environments_say_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl", None)
    with pytest.raises(emjax.Error, match=r"none of switch_riddle.*emjax\[jaxmarl\]"):
        emjax.build(emjax.Episodes, environment="MPE_simple_v3")


@pytest.mark.oracle
def test_jaxmarls_particles_pay_what_standing_still_is_known_to():
    adapter = emjax.Episodes(**emjax.Episodes.presets["speaker_listener"]).rules().adapter
    still = returns(adapter.environment, lambda state, step: jnp.zeros(2, int), 4000)
    assert still.mean() == pytest.approx(-33.5, abs=1.5)
    assert adapter.reset(KEY)[1].has_choice.tolist() == [False, True]
    with pytest.raises(emjax.Error, match="Did you mean MPE_simple_spread_v3"):
        emjax.build(emjax.Episodes, environment="MPE_simple_spread")


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["MPE_simple_crypto_v3", "hanabi"])
def test_jaxmarls_environments_go_by_name(name):
    learner, data = built_from(emjax.Episodes, environment=name, horizon=4, batch_size=4)
    state = jax.eval_shape(learner.init, KEY, data)
    assert "batch_reward" in jax.eval_shape(learner.step, KEY, state, data)[1]
    assert "influence" in jax.eval_shape(learner.evaluate, KEY, state, data)


@pytest.mark.oracle
def test_jaxmarls_make_gets_the_options_and_one_that_it_would_drop_is_refused():
    def rules(options):
        return emjax.Episodes(
            environment="MPE_simple_spread_v3", environment_options=options
        ).rules()

    found = rules("max_steps=10 num_agents=4 action_type=Discrete")
    assert (found.horizon, len(found.roles)) == (11, 4)
    with pytest.raises(emjax.Error, match="max_stesp"):
        rules("max_stesp=10")


@pytest.mark.oracle
def test_jaxmarl_prints_nothing_and_leaves_the_streams_alone():
    code = (
        "import io, sys; from emjax.environments import jaxmarl; sys.stderr = mine = io.StringIO();"
        "jaxmarl.make('MPE_simple_v3', ()); print(sys.stderr is mine)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
