import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from emjax import channels, terms

REWARD = jnp.array([1.0, 1, 1, 0])


def interaction(log_probs=(-1.0,), length=2):
    """Four rounds with a turn for each of `log_probs`. All but the last round are won."""
    uniform = jnp.zeros((4, length, 3))
    turns = tuple(
        emjax.Turn(uniform, uniform, None, uniform, jnp.arange(4.0), jnp.full(4, x))
        for x in log_probs
    )
    return emjax.Interaction(None, turns, None, REWARD[:, None], jnp.ones(4))


@pytest.mark.parametrize(
    ("kind", "expected"), [("none", 0), ("batch_mean", 0.75), ("moving_average", 0.5)]
)
def test_baselines(kind, expected):
    term = terms.Reinforce(kind, decay=0.9)
    np.testing.assert_allclose(term.advantage(interaction(), REWARD, 0.5), REWARD - expected)
    assert term(interaction(), 0.5) == pytest.approx(0.75 - expected)
    assert term.update(0.5, interaction(), None) == pytest.approx(0.9 * 0.5 + 0.1 * 0.75)


def test_standardized_rewards_have_no_mean_and_unit_deviation_even_if_all_are_equal():
    term = terms.Reinforce("standardized")
    np.testing.assert_allclose(term.advantage(interaction(), jnp.array([5.0, 1]), 0.0), [1, -1])
    np.testing.assert_array_equal(term.advantage(interaction(), jnp.ones(4), 0.0), 0)


def test_the_usual_terms_count_every_turn_of_a_dialogue():
    dialogue = interaction(log_probs=(-1.0, -2.0))
    assert terms.Reinforce("none", length_cost=0.1)(dialogue, 0) == pytest.approx(3 * (0.75 - 0.3))
    assert terms.LengthCost(0.1)(dialogue) == pytest.approx(0.3)
    assert terms.EntropyBonus(0.5)(dialogue) == pytest.approx(-0.5 * 4 * np.log(3))


def test_the_term_for_a_sampled_answer_refuses_a_listener_that_does_not_sample():
    with pytest.raises(emjax.Error, match="samples=True"):
        terms.ReinforceChoice()(interaction(), 0)


def test_a_reward_of_ones_own_replaces_the_usual_one():
    term = terms.Reinforce("none", reward=lambda played: -played.loss)
    assert term(interaction(), 0) == -1


@pytest.mark.parametrize(
    ("channel", "parts"),
    [
        (channels.Sampled(), {"reinforce", "entropy", "kl"}),
        (channels.Gumbel(ends=True), {"length", "entropy"}),
        (channels.Softmax(), set()),
    ],
)
def test_the_standard_terms_follow_the_channel(channel, parts):
    found = terms.standard(channel, kl_weight=0.1)
    assert set(found.get("speaker_loss", terms.Sum({})).parts) == parts


def test_a_state_that_changes_its_shape_is_refused_by_name():
    class Growing(terms.Term):
        def init(self, params):
            return 0.0

        def update(self, state, interaction, params):
            return interaction.loss

    both = terms.Sum({"mine": Growing()})
    with pytest.raises(
        emjax.Error, match=r"update\(\) of 'mine' must give a state with the shapes"
    ):
        jax.eval_shape(lambda: both.update(both.init({}), interaction(), {}))
