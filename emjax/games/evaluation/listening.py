"""Does anyone listen? Controls and measures for agents in episodes (Lowe et al., 2019)."""

import jax
import jax.numpy as jnp
from jax import Array

from emjax.environments.adapter import Moment
from emjax.games.senses import Situation
from emjax.games.unrolling import Deal, Step, Unrolling
from emjax.interaction import as_symbols

MOST_COUNTED = 4096
"""The most possible messages for which consistency is defined."""

MOST_FORCED = 32
"""Influence forces a sender's commonest messages, up to so many."""

_ROUNDING = 1e-6  # bits, which a difference of entropies in float32 can be off by


def muted(sent: Array, moment: Moment) -> Array:
    return jnp.zeros_like(sent)


def scrambled(sent: Array, moment: Moment) -> Array:
    """Each sender's message is the one that it sent in the next episode where it was heard."""
    episodes = len(sent)
    heard = jnp.tile(moment.hears.any(axis=1), (2, 1))
    places = jnp.where(heard, jnp.arange(2 * episodes)[:, None], 2 * episodes)
    donors = jax.lax.cummin(places, reverse=True)[1 : episodes + 1] % episodes
    return jnp.take_along_axis(sent, donors[..., None, None], axis=0)


def message_action_counts(steps: Step, is_heard: Array) -> Array:
    """[agents, messages, actions]: how often each agent chose an action after each message.

    The message is its latest that anyone hears, which may be of the same step.
    """
    horizon, _, agents, length, vocab = steps.message.shape
    actions = steps.action_logits.shape[-1]
    if vocab**length > MOST_COUNTED:
        return jnp.zeros((agents, 1, actions))
    codes = as_symbols(steps.message) @ vocab ** jnp.arange(length)
    latest = jax.lax.cummax(jnp.where(is_heard, jnp.arange(horizon)[:, None, None], -1))
    said = jnp.take_along_axis(codes, jnp.maximum(latest, 0), axis=0)
    arrived = jax.lax.cummax(steps.moment.is_new * jnp.arange(horizon)[:, None, None])
    counted = jnp.float32(steps.moment.has_choice & (latest >= arrived))
    counts = jnp.zeros((agents, vocab**length, actions))
    return counts.at[jnp.arange(agents), said, steps.action].add(counted)


def consistency(counts: Array) -> Array:
    """The mutual information in those counts, in bits, as the mean over the agents' choices."""
    totals = counts.sum(axis=(1, 2))
    joint = counts / jnp.maximum(totals, 1)[:, None, None]
    both = _bits(joint.sum(axis=1)) + _bits(joint.sum(axis=2))
    shared = both - _bits(joint).sum(axis=1)
    return totals @ jnp.where(shared > _ROUNDING, shared, 0) / totals.sum()


def influence(unrolling: Unrolling, key: Array, deal: Deal) -> Array:
    """How many bits of its next action a message decides, whenever a hearer has a choice.

    All else is held fixed, and each message of one sender is forced in turn. They are weighted by
    how often that sender sends them at that step.
    """

    def probe(key: Array, situation: Situation, sent: Array) -> tuple[Array, Array]:
        actors, moment = unrolling.actors, situation.moment
        agents = moment.hears.shape[1]
        messages, weights = jax.vmap(_commonest, 1)(sent, moment.hears.any(axis=1))
        senders = jax.random.categorical(key, jnp.where(moment.hears, 0.0, -1e9))
        is_forced = jax.nn.one_hot(senders, agents, dtype=bool)[..., None, None]

        def action(forced: Array) -> Array:
            heard = actors.heard(jnp.where(is_forced, forced, sent[:, None]), moment.hears)
            logits = actors.think(key, situation, heard)[1]
            return jax.nn.one_hot(logits.argmax(axis=-1), logits.shape[-1])

        actions = jax.lax.map(action, messages.swapaxes(0, 1))
        # A message decides the action, so their mutual information is the action's entropy.
        bits = _bits(jnp.einsum("ehm,meha->eha", weights[senders], actions))
        counted = moment.has_choice & moment.hears.any(axis=2)
        return jnp.sum(bits * counted), counted.sum()

    bits, counts = unrolling.play(key, deal, probe=probe).extra
    return bits.sum() / counts.sum()


def _commonest(sent: Array, heard: Array) -> tuple[Array, Array]:
    """One sender's commonest heard messages, of [episodes, length, vocab], with their shares."""
    episodes, length, vocab = sent.shape
    symbols = as_symbols(sent)
    same = (symbols[:, None] == symbols).all(axis=-1) & heard[:, None] & heard
    counts = jnp.where(same.argmax(axis=1) == jnp.arange(episodes), same.sum(axis=1), 0)
    counts, rows = jax.lax.top_k(counts, min(MOST_FORCED, vocab**length, episodes))
    return sent[rows], counts / jnp.maximum(counts.sum(), 1)


def _bits(shares: Array) -> Array:
    return jax.scipy.special.entr(shares).sum(axis=-1) / jnp.log(2)
