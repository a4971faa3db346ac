"""Tests a dictionary in episodes: the speaker is made to say other symbols, and the rest is free.

What a hearer has made of a message is the meaning that the environment's `understood` gives. If
there is no such method, it is the hearer's action.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.analysis import dictionary_arrays, interventions
from emjax.analysis.dictionaries import Record
from emjax.environments import wording
from emjax.games.evaluation import transcripts
from emjax.games.evaluation.surveys import in_blocks
from emjax.games.unrolling import Deal, Script, Step
from emjax.interaction import as_symbols
from emjax.support.checks import check_shape
from emjax.support.trees import take

_TURNS = 512  # that are changed, where actions are the answers
_ACTIONS = ("next action", "last action")

Arrays = dict[str, Any]


def of_meanings(rules: Any, agents: Any, meanings: Array) -> Arrays:
    """What is understood of the changed openings of the episodes about some `meanings`."""
    environment = rules.adapter.environment
    meanings = meanings[interventions.sample(len(meanings), 1)]
    said = transcripts.openings(rules, agents, meanings)

    def understood(steps: Step, rows: Array) -> Array:
        found = jax.vmap(lambda x: jnp.asarray(environment.understood(x)))(take(steps.state, -1))
        what = f"{type(environment).__name__}.understood() must give a meaning"
        check_shape(found[0], what, attributes=meanings.shape[1])
        return jnp.int32(found)

    deal = transcripts.with_one_luck(meanings)
    found = _answers(rules, agents, deal, said.steps, said.symbols, understood)
    return found | {"probe_meanings": meanings}


def of_actions(rules: Any, agents: Any, deal: Deal, played: Step) -> Arrays:
    """What a hearer does after a changed turn, in the episodes that were `played` with key 0."""
    speaker, time = rules.roles.index(rules.speaker), jnp.arange(rules.horizon)
    last_choices = jnp.max(jnp.where(played.moment.has_choice, time[:, None, None], -1), axis=0)
    can_answer = last_choices >= time[:, None, None] + rules.delay
    cases = rules.unrolling(agents).reaches(played)[..., speaker] & can_answer
    drawn = jax.random.choice(
        jax.random.key(0), cases.size, (_TURNS,), p=jnp.float32(cases).ravel()
    )
    turns, episodes, hearers = jnp.unravel_index(drawn, cases.shape)

    def actions(steps: Step, rows: Array) -> Array:
        own = slice(None), jnp.arange(len(rows)), hearers[rows]
        arrival = turns[rows] + rules.delay
        is_replaced = jnp.cumsum(steps.moment.is_new[own] & (time[:, None] > arrival), axis=0) > 0
        chooses = steps.moment.has_choice[own] & (time[:, None] >= arrival) & ~is_replaced
        chosen = jnp.stack([chooses.argmax(axis=0), jnp.max(chooses * time[:, None], axis=0)], 1)
        return jnp.take_along_axis(steps.action[own].T, chosen, axis=1)

    # If nobody heard anything, one symbol is all that was said, and it stands for nothing.
    symbols = as_symbols(played.message[turns, episodes, speaker])[:, None] * cases.any()
    found = _answers(rules, agents, take(deal, episodes), turns[:, None], symbols, actions)
    return found | {"probe_hearers": hearers}


def _answers(
    rules: Any,
    agents: Any,
    deal: Deal,
    turns: Array,
    symbols: Array,
    answer: Callable[[Step, Array], Array],
) -> Arrays:
    """Plays each episode of `deal` again, with the changed messages of `interventions.Plan`.

    The speaker said `symbols` [episodes, turns, length] at the steps `turns`. `answer` takes the
    new episodes, and the row in `deal` of each.
    """
    messages, ends = (
        symbols.reshape(len(symbols), -1),
        _ends(rules, agents.channel.ends, symbols[0].size),
    )
    plan = interventions.Plan.of(messages.shape)
    questions, bases = plan.questions(messages, ends), jnp.asarray(plan.originals(len(messages)))

    def block(numbers: Array) -> Array:
        rows, shape = bases[numbers], (rules.horizon, len(numbers), len(rules.roles))
        places = turns[rows], jnp.arange(len(rows))[:, None], rules.roles.index(rules.speaker)
        asked = questions[numbers].reshape(-1, *symbols.shape[1:])
        script = Script(messages=jnp.full((*shape, symbols.shape[2]), -1).at[places].set(asked))
        play = rules.unrolling(agents).play
        return answer(play(jax.random.key(0), take(deal, rows), script, keeps_states=True), rows)

    answers = in_blocks(block, jnp.arange(len(questions)), transcripts.BLOCK)
    return {"probe_messages": messages, "probe_answers": answers}


def _ends(rules: Any, channel_ends: bool, places: int) -> bool:
    """Symbol 0 ends one turn. Where several are joined, it is tested like any other symbol."""
    return channel_ends and places == rules.message_shape[0]


def dictionary(rules: Any, probes: Arrays, channel_ends: bool) -> dict[str, np.ndarray]:
    """The arrays of the dictionary that follows from those answers."""
    messages, answers = (probes[f"probe_{x}"].astype(np.int64) for x in ("messages", "answers"))
    ends = _ends(rules, channel_ends, messages.shape[1])
    if "probe_meanings" in probes:
        return dictionary_arrays.of_probes(probes, False, ends)
    rows = interventions.Plan.of(messages.shape).originals(len(messages))
    labels = wording.actions_among(rules.adapter, probes["probe_hearers"][rows, None], answers)
    values, numbers = np.unique(labels, return_inverse=True)
    records = {
        name: Record(own[: len(messages), None], messages, own[:, None], False, ends)
        for name, own in zip(_ACTIONS, numbers.reshape(answers.shape).T, strict=True)
    }
    # A hearer may keep a message for later, so the action that is moved the more stands for it.
    name = max(_ACTIONS, key=lambda x: np.nanmean(records[x].dictionary().places))
    return dictionary_arrays.of_record(records[name], (name, values))
