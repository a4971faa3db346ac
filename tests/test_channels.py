import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import emjax
from emjax import OneHot, channels, losses, metrics
from emjax.agents.decoding import as_turn, decode
from emjax.authoring.assembly import assemble
from emjax.interaction import Language
from emjax.learners import Agents
from tests.support import TINY, built, loss_and_gradients, read_csv, read_language, slow, thorough

KEY = jax.random.key(0)
P = np.array([0.6, 0.3, 0.1])


def test_straight_through_sends_the_policys_samples_with_the_relaxed_gradient():
    logits = jnp.tile(jnp.log(P), (20_000, 1))
    relaxed, straight = (channels.Gumbel(0.7, straight_through=hard) for hard in (False, True))
    sent = np.asarray(straight.send(KEY, logits, 0), float)
    np.testing.assert_array_equal(sent, np.eye(3)[relaxed.send(KEY, logits, 0).argmax(axis=-1)])
    assert stats.chisquare(sent.sum(0), 20_000 * P).pvalue > 1e-3
    grads = [
        jax.grad(lambda x, c=c: c.send(KEY, x, 0)[:, 0].sum())(logits) for c in (relaxed, straight)
    ]
    np.testing.assert_allclose(*grads, atol=1e-6)
    assert np.abs(grads[0]).mean() > 0.01


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_a_relaxed_pair_of_symbols_is_logistic_in_its_log_odds(temperature):
    logits = jnp.tile(jnp.array([1.0, 0]), (5000, 1))
    sent = np.asarray(channels.Gumbel(temperature).sender(KEY, (5000, 1, 2), 0)(logits, 0), float)
    expected = stats.logistic(1 / temperature, 1 / temperature)
    assert stats.kstest(np.log(sent[:, 0] / sent[:, 1]), expected.cdf).pvalue > 1e-3


class Resent(channels.Sampled):
    """It has a `send` of its own, which the shortcut for Gumbel noise must not pass over."""

    def send(self, key, logits, step):
        return super().send(key, logits[:, ::-1], step)


@pytest.mark.parametrize(("channel", "p"), [(channels.Sampled(), P), (Resent(), P[::-1])])
def test_sampling_follows_the_policy_independently_at_each_place(channel, p):
    logits, send = jnp.tile(jnp.log(P), (20_000, 1)), channel.sender(KEY, (20_000, 2, 3), 0)
    joint = np.asarray(send(logits, 0).T @ send(logits, 1), float)
    assert stats.chisquare(joint.ravel(), 20_000 * np.outer(p, p).ravel()).pvalue > 1e-3


def test_the_temperature_cools_geometrically_and_then_stays():
    channel = OneHot(link="gumbel", temperature=4, final_temperature=1, cooling_steps=10).channel()
    np.testing.assert_allclose([channel.temperature_at(s) for s in (0, 5, 10, 99)], [4, 2, 1, 1])
    assert OneHot(link="gumbel", temperature=4).channel().temperature_at(99) == 4


@pytest.mark.parametrize("ends", [False, True])
def test_noise_has_its_rate_and_never_changes_a_length(ends):
    message = jax.nn.one_hot(jnp.tile(jnp.array([2, 0]), (20_000, 1)), 4)
    heard = np.asarray(channels.Sampled(noise=0.3, ends=ends).garble(KEY, message), float).sum(0)
    expected = 0.7 * np.eye(4)[2] + 0.3 * (np.array([0, 1, 1, 1]) / 3 if ends else 0.25)
    assert stats.chisquare(heard[0, ends:], 20_000 * expected[ends:]).pvalue > 1e-3
    assert (heard[1, 0] == 20_000) == ends


@pytest.mark.parametrize("arch", ["lstm", slow("transformer"), slow("gru")])
def test_what_follows_the_end_changes_no_loss_gradient_or_score(arch):
    point = OneHot(**TINY | {"arch": arch}, lengths="variable", length_cost=0.1, message_length=3)
    learner, data = built(point)

    @jax.jit
    def outcome(symbols):
        state = learner.init(KEY, data)
        state = state._replace(terms=jax.tree.map(lambda x: 0.9 * x, state.terms))
        batch = learner.game.deal(KEY, data, state.split.train, jnp.arange(3))
        loss, feedback, grads = loss_and_gradients(learner, state, batch, symbols)
        return (
            loss,
            feedback.metrics,
            feedback.interaction.guess,
            grads,
            Agents(learner.cast, {}).given(symbols).message,
        )

    padded = outcome(jnp.array([[3, 0, 0], [0, 0, 0], [1, 2, 3]]))
    chex.assert_trees_all_equal(outcome(jnp.array([[3, 0, 5], [0, 4, 6], [1, 2, 3]])), padded)
    assert outcome(jnp.array([[3, 1, 0], [0, 0, 0], [1, 2, 3]]))[0] != padded[0]


def test_entropy_and_length_count_only_what_is_said():
    def said(channel, shape=(40_000, 3, 4)):
        """By a speaker with no preferences, whose every number has a closed form."""
        send = channel.sender(KEY, shape, 0)
        _, steps = decode(lambda *_: ((), jnp.zeros((40_000, 4)), None), (), shape, channel, send)
        return as_turn(channel, *steps)

    drawn, soft = said(channels.Sampled(ends=True)), said(channels.Softmax(ends=True))
    expected = sum(0.75**t for t in (1, 2, 3))
    assert drawn.length.mean() == pytest.approx(expected, abs=0.02)
    assert soft.length.mean() == pytest.approx(expected, abs=1e-3)
    np.testing.assert_allclose(soft.message.sum(-1), 1, 1e-6)
    choices = 1 + 0.75 + 0.75**2
    assert losses.entropy(drawn.logits).mean() == pytest.approx(choices * np.log(4), abs=0.02)
    np.testing.assert_allclose(drawn.log_prob, -np.minimum(drawn.length + 1, 3) * np.log(4), 1e-6)


@pytest.mark.parametrize("experiment", [OneHot, emjax.ILMSymbolic])
def test_metrics_see_messages_without_their_ends(experiment):
    # Padding counts as a symbol in edit distance: [1, 2] is one edit from [2], and [1, 2, 0] two.
    meanings = np.array(list(np.ndindex(2, 3)))
    said = [[1, 2], [2], [3, 1, 2], [], [3], [2, 3, 3]]
    padded = np.array([message + [0] * (3 - len(message)) for message in said])
    point = experiment(lengths="variable", message_length=3)
    finished = assemble(point).measures.finish(Language(meanings, padded, np.ones(6, bool)))
    assert finished.messages.tolist() == said
    found = assemble(point).measures.of_language(finished)
    assert found["mean_length"] == 10 / 6
    distance = "edit" if experiment is OneHot else "hamming"
    assert found["topsim"] == pytest.approx(metrics.topsim(meanings, said, "hamming", distance))
    if experiment is OneHot:
        assert found["topsim"] != pytest.approx(metrics.topsim(meanings, padded), abs=0.02)
        assert found["bosdis"] == metrics.bosdis(meanings, said) != metrics.bosdis(meanings, padded)
    assert assemble(point).measures.of_language(
        assemble(point).measures.finish(Language(meanings, 0 * padded, np.ones(6, bool)))
    )


def train(workdir, **settings):
    defaults = {"width": 32, "learning_rate": 2e-3, "steps": 1500, "seeds": 2, "arch": "gru"}
    return emjax.train(OneHot, workdir=workdir, **TINY | defaults | settings).rows


@pytest.mark.parametrize(
    "settings",
    [
        {"link": "softmax"},
        {"link": "gumbel", "temperature": 2, "cooling_steps": 1000, "noise": 0.05},
        {"link": "straight_through"},
    ],
    ids=lambda settings: settings["link"],
)
@pytest.mark.slow
def test_agents_learn_over_each_link_and_are_scored_on_discrete_symbols(settings, tmp_path):
    rows = train(tmp_path, vocab_size=16, learning_rate=1e-3, entropy_weight=0, **settings)
    assert all(row["train_acc"] > 0.6 for row in rows)  # chance is 0.25
    meanings, messages, holdout = read_language(tmp_path, rows[0])
    chosen = emjax.load(tmp_path, seed=0).listener(np.array(messages)[holdout], meanings[holdout])
    assert np.mean(chosen == np.arange(4)) == pytest.approx(rows[0]["gen_acc"])


@pytest.mark.parametrize(("link", "cost"), [("rl", 0.2), thorough("gumbel", 0.02)])
@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_agents_learn_with_variable_lengths_and_a_cost_shortens_them(link, cost, tmp_path):
    settings = {"lengths": "variable", "message_length": 3, "baseline": "batch_mean"}
    settings["entropy_weight"] = 0.1 if link == "rl" else 0
    rows = train(tmp_path, link=link, length_cost=[0, cost, 5], **settings)
    free, costly, silent = rows[:2], rows[2:4], rows[4:]
    assert all(row["train_acc"] > 0.7 for row in free + costly)
    assert max(row["mean_length"] for row in costly) < min(row["mean_length"] for row in free)
    assert [(row["mean_length"], row["train_acc"]) for row in silent] == [
        (0, pytest.approx(0.25))
    ] * 2
    lengths = [len(message) for message in read_language(tmp_path, free[0])[1]]
    assert (max(lengths), np.mean(lengths)) == (3, free[0]["mean_length"])
    if link == "rl":
        assert "(empty)" in emjax.report(tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_a_limit_of_one_allows_one_symbol_and_noise_costs_accuracy_in_training_alone(tmp_path):
    settings = {"lengths": "variable", "message_length": 1, "baseline": "batch_mean"}
    rows = train(tmp_path, vocab_size=16, noise=0.4, steps=3000, **settings)
    assert all(row["train_acc"] > 0.8 for row in rows)
    assert max(map(len, read_language(tmp_path, rows[0])[1])) == 1
    assert float(read_csv(tmp_path / "curves.csv")[-1]["batch_acc"]) < 0.75
