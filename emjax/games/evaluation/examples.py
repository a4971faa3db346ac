"""The few episodes that a run keeps in full, for its report."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.environments import wording
from emjax.environments.adapter import Adapter
from emjax.games.unrolling import Deal, Step, Unrolling
from emjax.interaction import Language, as_symbols
from emjax.support.trees import take

_KEPT = 32  # episodes
_FEATURES_KEPT = 16  # of an observation
_MOST_STATES = 201

Arrays = dict[str, Any]


def recorded(unrolling: Unrolling, key: Array, deal: Deal, steps: Step) -> Arrays:
    """The arrays [episodes, steps, agents, ...] of some episodes, and the first one's states."""
    adapter, moment = unrolling.actors.adapter, steps.moment
    each = {
        "seen": moment.seen[..., :_FEATURES_KEPT],
        "hears": moment.hears,
        "is_playing": moment.is_playing,
        "has_choice": moment.has_choice,
        "message": as_symbols(steps.message),
        "action": steps.action,
        "reward": steps.reward,
    }
    channel = unrolling.actors.agents.channel
    each |= {"length": steps.length} if channel.ends else {}
    each |= {"vectors": steps.message} if channel.continuous else {}
    found = {name: x[:, :_KEPT].swapaxes(0, 1) for name, x in each.items()}
    found |= {"features": jnp.array(adapter.features), "delay": jnp.int32(unrolling.delay)}
    found["steps"] = moment.goes_on[:, :_KEPT].sum(axis=0)
    found |= {} if deal.meanings is None else {"meaning": deal.meanings[:_KEPT]}
    if wording.tells_of_states(adapter):
        first, later = unrolling.first_states(key, take(deal, slice(1))), steps.state
        for number, (x, y) in enumerate(zip(*map(jax.tree.leaves, (first, later)), strict=True)):
            joined = jnp.concatenate([x, y[: _MOST_STATES - 1, 0]])
            is_key = jnp.issubdtype(joined.dtype, jax.dtypes.prng_key)
            found[f"state_{number}"] = jax.random.key_data(joined) if is_key else joined
    return {f"episode_{name}": x for name, x in found.items()}


def in_words(adapter: Adapter, trials: Arrays) -> Arrays:
    """What is stored of those. The first episode's actions and states become text."""
    kept = {n: x for n, x in trials.items() if not n.startswith(("episode_state_", "probe_"))}
    actions = trials["episode_action"][0]
    names = wording.actions_of(adapter, np.arange(actions.shape[1]), actions)
    words = {"agents": np.array(adapter.agents), "action_names": names}
    if wording.tells_of_states(adapter):
        form = adapter.state_structure
        states = form.unflatten(trials[f"episode_state_{x}"] for x in range(form.num_leaves))
        count = min(1 + trials["episode_steps"][0], _MOST_STATES)
        words |= wording.of_states(adapter, [take(states, step) for step in range(count)])
    return kept | {f"episode_{name}": x for name, x in words.items()}


def as_language(trials: Arrays) -> Language:
    """A line for each step of each agent. Its meaning is the agent, the step and its action."""
    _, step, agent = jnp.indices((action := trials["episode_action"]).shape)
    meanings = jnp.stack([agent, step, action], axis=-1).reshape(-1, 3)
    messages, vectors = jax.tree.map(
        lambda x: x.reshape(len(meanings), *x.shape[3:]),
        (trials["episode_message"], trials.get("episode_vectors")),
    )
    return Language(meanings, messages, jnp.zeros(len(meanings), bool), trials, vectors)


def while_playing(language: Language) -> Language:
    """Such a language, without the steps in which an agent was absent or had ended."""
    if not (language.trials and (kept := language.trials["episode_is_playing"].ravel()).any()):
        return language
    return take(language._replace(trials=None), kept)._replace(trials=language.trials)
