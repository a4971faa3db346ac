"""The evaluation of a team: its returns, its language, and whether anyone listens."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.evaluation import examples, forcing, listening, transcripts
from emjax.games.evaluation.base import MOST_EVALUATED, AnyEvaluation, Metrics
from emjax.games.evaluation.surveys import Survey, in_turn
from emjax.games.splits import Pool
from emjax.games.unrolling import Deal, Interference
from emjax.interaction import Interaction, Language
from emjax.support.legend import Legend
from emjax.support.trees import take

_FEWEST_PROBED, _MOST_PROBED = 32, 256  # episodes

RETURNS = ("reward", "reward_muted", "reward_scrambled")
"""The columns of the mean return. That of one agent has a dot and its name after these."""

HEARING: dict[str, Interference] = {
    "all": lambda sent, moment: sent,
    "muted": listening.muted,
    "scrambled": listening.scrambled,
}
"""The conditions under which a team can be tested."""


class _Condition(NamedTuple):
    """Its columns have the `pattern`, with a measure's name in it. `pool` has its meanings."""

    pattern: str
    hearing: str
    pool: Pool | None


class EpisodicEvaluation(AnyEvaluation):
    training_score = "reward"
    score_word = "reward"

    @property
    def undefined_scores(self) -> tuple[str, ...]:
        patterns = "{}", "{}_muted", "{}_scrambled", "holdout_{}", "val_{}"
        numbers = (x.format(name) for x in patterns for name in self._info_columns.values())
        return "consistency", "influence", "mean_length", *numbers

    @property
    def _info_columns(self) -> dict[str, str]:
        """The column of each number in the environment's `info`."""
        return {x: f"info_{x}" if x in self.rules.taken else x for x in self.rules.adapter.numbers}

    def progress(self, rounds: Interaction) -> Metrics:
        return {"batch_reward": rounds.reward.mean()}

    def results(self, key: Array, agents: Any, split: Any, data: Any) -> Metrics:
        """Each condition has the same luck, so the controls differ by the messages alone."""
        rules, train, (key, probe_key) = self.rules, split and split.train, jax.random.split(key)
        conditions = [_Condition("{}" if x == "all" else f"{{}}_{x}", x, train) for x in HEARING]
        if rules.holds_out:
            conditions.append(_Condition("holdout_{}", "all", split.holdout))
        if split and split.validation:
            conditions.append(_Condition("val_{}", "all", split.validation))
        means, (counts, said, heard) = self._tested(key, agents, data, conditions)
        found = {}
        for number, (pattern, _, _) in enumerate(conditions):
            returns, _, info = take(means, number)
            found[column := pattern.format("reward")] = returns.mean()
            found |= {f"{column}.{name}": x for name, x in zip(rules.roles, returns, strict=True)}
            found |= {pattern.format(x): info[name] for name, x in self._info_columns.items()}
        # An episode that has had all its environment's steps is over, whatever the dones say.
        is_whole = 0 < rules.adapter.max_steps <= rules.horizon
        found["cut_short"] = jnp.float32(0) if is_whole else means[1][0]
        found |= {"mean_length": said / heard} if agents.channel.ends else {}
        if agents.channel.continuous or not rules.talks:
            return found | dict.fromkeys(("consistency", "influence"), jnp.float32(jnp.nan))
        probed = min(max(rules.eval_episodes // 8, _FEWEST_PROBED), _MOST_PROBED)
        deal, _ = self.dealt(probe_key, data, train, probed)
        influence = listening.influence(rules.unrolling(agents), probe_key, deal)
        return found | {"consistency": listening.consistency(counts), "influence": influence}

    def dealt(self, key: Array, data: Any, pool: Pool | None, episodes: int) -> tuple[Deal, Array]:
        """Episodes about the meanings of `pool`, and weights by which each meaning counts alike.

        Their order is random, because a scrambled message is that of the next episode.
        """
        if pool is None:
            return Deal(jnp.arange(episodes)), jnp.ones(episodes)
        places, weights = take(in_turn(pool, episodes), jax.random.permutation(key, episodes))
        return Deal(jnp.arange(episodes), jnp.asarray(data.meanings)[pool.rows[places]]), weights

    def utterances(self, key: Array, agents: Any, split: Any, data: Any) -> Array:
        """All that anyone hears in an episode, step by step and in the order of the agents."""
        deal, _ = self.dealt(key, data, split and split.train, transcripts.BLOCK)
        steps = (unrolling := self.rules.unrolling(agents)).play(jax.random.fold_in(key, 1), deal)
        said = jnp.where(unrolling.is_heard(steps)[..., None], steps.message.argmax(axis=-1), -1)
        return said.swapaxes(0, 1).reshape(transcripts.BLOCK, -1)

    def _tested(self, key: Array, agents: Any, data: Any, conditions: list[_Condition]) -> Any:
        """Each condition's mean returns, share cut short and `info`, and the first one's counts."""
        unrolling = self.rules.unrolling(agents)
        blocks = math.ceil(self.rules.eval_episodes / transcripts.BLOCK)
        size = max(2, math.ceil(self.rules.eval_episodes / blocks))

        def block(way: Array, deal: Deal, weights: Array) -> Any:
            def arriving(*sent: Any) -> Array:
                return jax.lax.switch(way, list(HEARING.values()), *sent)

            steps = unrolling.play(key, deal, interference=arriving)
            is_heard = unrolling.is_heard(steps)
            each = (
                steps.reward.sum(0),
                steps.goes_on[-1],
                jax.tree.map(steps.at_the_end, steps.info),
            )
            counts = listening.message_action_counts(steps, is_heard)
            totals = counts, jnp.sum(steps.length * is_heard), is_heard.sum()
            return jax.tree.map(Survey({}, weights).mean, each), totals

        def in_blocks(*arrays: Array) -> Array:
            return jnp.concatenate(arrays).reshape(-1, size, *arrays[0].shape[1:])

        dealt = [self.dealt(key, data, x.pool, blocks * size) for x in conditions]
        deals, weights = jax.tree.map(in_blocks, *dealt)
        ways = jnp.array([list(HEARING).index(x.hearing) for x in conditions]).repeat(blocks)
        means, totals = jax.lax.map(lambda x: block(*x), (ways, deals, weights))

        def over_blocks(values: Array) -> Array:
            shares = weights.sum(axis=1).reshape(-1, blocks)
            values = values.reshape(*shares.shape, *values.shape[1:])
            return jax.vmap(lambda x, own: Survey({}, own).mean(x))(values, shares)

        return jax.tree.map(over_blocks, means), [x[:blocks].sum(axis=0) for x in totals]

    def held_out_score(self, scores: Metrics) -> Array:
        return scores["holdout_reward"]

    def shared_by(self, key: Array, teams: int) -> tuple[Any, Array]:
        """The teams share the episodes of one evaluation, and each has luck of its own."""
        episodes = max(math.ceil(self.rules.eval_episodes / teams), _FEWEST_PROBED)
        return dataclasses.replace(self.rules, eval_episodes=episodes), jax.random.split(key, teams)

    def namings(self, key: Array, agents: Any, split: Any, data: Any) -> Survey:
        train = split.train.first(MOST_EVALUATED)
        places, weights = in_turn(train, len(train.rows))
        meanings = jnp.asarray(data.meanings)[train.rows[places]]
        symbols = transcripts.openings(self.rules, agents, meanings).symbols
        return Survey({"message": symbols.reshape(len(places), -1)}, weights)

    def language_with_trials(self, agents: Any, split: Any, data: Any) -> Language:
        """What the speaker says of each meaning. Without any, it is all that some episodes have."""
        rules, key = self.rules, jax.random.key(0)
        deal, _ = self.dealt(key, data, split and split.train, _MOST_PROBED)
        steps = rules.unrolling(agents).play(key, deal, keeps_states=True)
        trials = examples.recorded(rules.unrolling(agents), key, deal, steps)
        meanings = data and jnp.asarray(data.meanings)
        if rules.talks and not agents.channel.continuous:
            if rules.has_meanings and hasattr(rules.adapter.environment, "understood"):
                trials |= forcing.of_meanings(rules, agents, meanings)
            else:
                trials |= forcing.of_actions(rules, agents, deal, steps)
        if not rules.has_meanings:
            return examples.as_language(trials)
        holdout = split.holdout.mask(len(meanings))
        return transcripts.language(rules, agents, meanings, holdout)._replace(trials=trials)

    def finished(self, language: Language, ends: bool) -> Language:
        if trials := language.trials:
            kept = examples.in_words(self.rules.adapter, trials)
            if "probe_answers" in trials:
                kept |= forcing.dictionary(self.rules, trials, ends)
            language = language._replace(trials=kept)
        if not self.rules.has_meanings:
            language = examples.while_playing(language)
        return transcripts.trimmed(language, ends)

    def legend(self) -> Legend:
        adapter = self.rules.adapter
        numbers: Any = range(self.rules.horizon), range(max(adapter.actions))
        return Legend(["agent", "step", "action"], [list(adapter.agents), *numbers])
