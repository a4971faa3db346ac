"""The evaluation of agents in episodes: their returns, and whether anyone listens."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.evaluation import listening
from emjax.games.evaluation.base import AnyEvaluation, Metrics
from emjax.interaction import Interaction, Language, as_symbols
from emjax.support.legend import Legend

_BLOCK = 1024  # episodes that are tested at once

_PROBED, _IN_LANGUAGE = 256, 32  # episodes
_FEATURES_KEPT = 16  # of an observation, for the report

RETURNS = ("reward", "reward_muted", "reward_scrambled")
"""The columns of the mean return. That of one agent has a dot and its name after these."""


HEARING = {"all": None, "muted": listening.muted, "scrambled": listening.scrambled}
"""The conditions under which a team can be tested."""


class Played(NamedTuple):
    """Some episodes. Each array is [episodes, steps, agents, ...], in the environment's order."""

    seen: np.ndarray
    hears: np.ndarray
    messages: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    is_playing: np.ndarray


class EpisodicEvaluation(AnyEvaluation):
    undefined_scores = ("consistency", "influence")

    training_score = "reward"

    def progress(self, rounds: Interaction) -> Metrics:
        return {"batch_reward": rounds.reward.mean()}

    def results(self, key: Array, agents: Any, split: None, data: None) -> Metrics:
        """Each condition has the same random numbers, so that they differ by the messages alone."""
        unrolling, blocks = (
            self.rules.unrolling(agents),
            math.ceil(self.rules.eval_episodes / _BLOCK),
        )
        size = max(2, math.ceil(self.rules.eval_episodes / blocks))

        def condition(key: Array, number: Array) -> tuple[Array, Array, Array]:
            ways = (lambda sent, moment: sent), listening.muted, listening.scrambled
            steps = unrolling.play(key, size, lambda *x: jax.lax.switch(number, ways, *x))
            returns, unfinished = steps.reward.sum(axis=0).mean(axis=0), steps.goes_on[-1].mean()
            return returns, unfinished, listening.message_action_counts(steps)

        probe_key, *_ = keys = jax.random.split(key, 1 + blocks)
        cases = jnp.tile(keys[1:], 3), jnp.arange(3).repeat(blocks)
        returns, unfinished, counts = jax.lax.map(lambda case: condition(*case), cases)
        found = {}
        for column, own in zip(RETURNS, returns.reshape(3, blocks, -1).mean(axis=1), strict=True):
            found[column] = own.mean()
            found |= {f"{column}.{name}": x for name, x in zip(self.rules.roles, own, strict=True)}
        # An episode that has had all its environment's steps is over, whatever the dones say.
        is_whole = 0 < self.rules.adapter.max_steps <= self.rules.horizon
        return found | {
            "cut_short": jnp.float32(0) if is_whole else unfinished[:blocks].mean(),
            "consistency": listening.consistency(counts[:blocks].sum(axis=0)),
            "influence": listening.influence(unrolling, probe_key, min(size, _PROBED))
            if self.rules.talks
            else jnp.float32(jnp.nan),
        }

    def language_with_trials(self, agents: Any, split: None, data: None) -> Language:
        """What is said in some episodes. A meaning is the agent, the step and its action there."""
        steps = self.rules.unrolling(agents).play(jax.random.key(0), _IN_LANGUAGE)
        found = jax.tree.map(lambda x: x.swapaxes(0, 1), steps)
        _, step, agent = jnp.indices(found.action.shape)
        meanings = jnp.stack([agent, step, found.action], axis=-1).reshape(-1, 3)
        trials = {
            "episode_seen": found.moment.seen[..., :_FEATURES_KEPT],
            "episode_features": jnp.array(self.rules.adapter.features),
            "episode_hears": found.moment.hears,
            "episode_is_playing": found.moment.is_playing,
            "episode_has_choice": found.moment.has_choice,
            "episode_message": as_symbols(found.message),
            "episode_action": found.action,
            "episode_reward": found.reward,
        }
        messages = trials["episode_message"].reshape(len(meanings), -1)
        return Language(meanings, messages, jnp.zeros(len(meanings), bool), trials)

    def finished(self, language: Language) -> Language:
        """The language without the steps after an agent's end."""
        if not language.trials:
            return language
        kept = language.trials["episode_is_playing"].ravel()
        meanings, messages, holdout = (x[kept] for x in language[:3])
        return Language(meanings, messages, holdout, language.trials)

    def legend(self) -> Legend:
        adapter = self.rules.adapter
        numbers: Any = range(self.rules.horizon), range(max(adapter.actions))
        return Legend(["agent", "step", "action"], [list(adapter.agents), *numbers])

    def played(self, key: Array, agents: Any, episodes: int, hearing: str) -> Played:
        """New episodes, under one of the conditions of `HEARING`."""
        steps = self.rules.unrolling(agents).play(key, episodes, HEARING[hearing])
        (seen, _, hears, is_playing), said = steps.moment, as_symbols(steps.message)
        found: Any = seen, hears, said, steps.action, steps.reward, is_playing
        return Played(*(x.swapaxes(0, 1) for x in found))
