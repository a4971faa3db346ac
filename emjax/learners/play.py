"""A play says who speaks when. It works through `Agents`, which hold the parameters."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.initial import Path, named_initialisers
from emjax.agents.modes import is_built_in, mode
from emjax.channels import Channel, Sender
from emjax.checks import check_shape, describe, is_zero
from emjax.decoding import as_message, as_turn, decode, sent, sent_at_once
from emjax.errors import Error
from emjax.games.rules import Rules
from emjax.interaction import Batch, Interaction, Turn

_FIRST_CALL = np.uint32(2**31)

Networks = dict[str, Any]
"""Something for each network by its name: "speaker", "listener" and perhaps "perception"."""


class Cast(NamedTuple):
    """Everything in a round but the parameters."""

    game: Rules
    modules: Mapping[str, Any]
    shortcuts: Mapping[str, Any]  # The same modules, or faster ones for the game's own inputs.
    channel: Channel
    dropout: Any  # The rate of dropout on the speaker's encoded objects.
    scores_tables: bool  # Whether the listener scores a table of objects that the rounds share.


class Keys(NamedTuple):
    """The random streams of a training step."""

    send: Array
    dropout: Array
    noise: Array
    choice: Array


class Agents:
    """The speaker and the listener during one batch of rounds.

    Attributes:
        params: the variables of each network, by its name.
        training: whether this is a training step. If not, the channel sends what it tests with.
    """

    def __init__(
        self,
        cast: Cast,
        params: Networks,
        keys: Keys | None = None,
        step: Any = 0,
        learning: Collection[str] | None = None,
    ) -> None:
        """`keys` mean training. `learning` names the networks in training mode, if not all are."""
        self.params, self.training = dict(params), keys is not None
        self._cast, self._keys, self._step = cast, keys, step
        self._learning = () if keys is None else cast.modules if learning is None else learning
        self._modules = cast.shortcuts
        self.has_own_marks = False  # Whether the play, and not the game, has marked the rounds.
        self._turns = 0
        self._calls: Any = 0  # Of users' modules. Each call has its own key for dropout.

    def speak(self, shown: Array) -> Turn:
        """The speaker's message for `shown` [rounds, parts, features]."""
        check_shape(shown, "In play(), speak() takes", rounds=None, parts=None, features=None)
        speaker = self._cast.modules["speaker"]
        shape = len(shown), speaker.message_length, speaker.vocab_size
        return self._delivered(self._say(shown, self._sender(shape)))

    def send(self, logits: Array) -> Turn:
        """A message from `logits` [rounds, length, vocab], such as the listener's question."""
        check_shape(logits, "In play(), send() takes logits", rounds=None, length=None, vocab=None)
        shape: Any = logits.shape
        channel, send = self._cast.channel, self._sender(shape)
        return self._delivered(as_turn(channel, sent_at_once(channel, send, logits), logits, None))

    def listen(self, message: Array, batch: Batch) -> Array:
        """The listener's guess in the rounds of `batch`, on hearing `message`."""
        check_shape(message, "In play(), listen() takes", rounds=None, length=None, vocab=None)
        if self._cast.scores_tables:
            places = None if batch.whole_table else batch.places
            return self.apply("listener", message, batch.table, places, method="score_table")
        inputs, listener = self._cast.game.listener_inputs(batch), self._cast.modules["listener"]
        try:
            inspect.signature(type(listener).__call__).bind(listener, message, *inputs)
        except TypeError:
            raise Error(
                f"The listener() of this game needs __call__(self, message"
                f"{', candidates' * len(inputs)}), which {type(listener).__name__} lacks."
            ) from None
        return self.apply("listener", message, *inputs)

    def mark(
        self,
        batch: Batch,
        turns: Sequence[Turn],
        guess: Array,
        right: Array | None = None,
        loss: Array | None = None,
    ) -> Interaction:
        """The record of the rounds, in which the game has marked the listener's final `guess`.

        A play that has its own idea of success gives both `right` [rounds, slots] and the
        listener's `loss` [rounds]. Its guess may then have any shape.
        """
        if not (isinstance(turns, list | tuple) and turns and {*map(type, turns)} == {Turn}):
            raise Error(f"In play(), mark() takes a list of the turns, not {describe(turns)}.")
        key = self._keys and self._keys.choice
        if right is None and loss is None:
            marked = self._cast.game.mark(key, batch, tuple(turns), guess)
        else:
            rounds, self.has_own_marks = len(batch.objects), True
            check_shape(right, "In play(), mark() takes `right` as", rounds=rounds, slots=None)
            check_shape(loss, "In play(), mark() takes `loss` as", rounds=rounds)
            marked = Interaction(batch, tuple(turns), guess, jnp.float32(right), jnp.float32(loss))
        spare = None if key is None else jax.random.fold_in(key, 2**31 + 1)
        return marked.replace(step=self._step, key=spare, agents=self.without_shortcuts())

    def without_shortcuts(self) -> "Agents":
        """A copy for a user's own calls, whose inputs need not be one-hot."""
        plain = copy.copy(self)
        plain.params, plain._modules = dict(self.params), self._cast.modules
        return plain

    def apply(self, agent: str, *inputs: Any, method: str = "__call__") -> Any:
        """Calls any `method` of the "speaker" or the "listener" on `inputs`."""
        if agent not in self._cast.modules:
            raise Error(f'In play(), apply() takes "speaker" or "listener", not {agent!r}.')
        return self._run(agent, method, *inputs)

    def replay(self, turn: Turn, speaker_params: Any) -> Turn:
        """The logits and attention that other parameters of the speaker give the same message."""
        other = Agents(self._cast, {"speaker": speaker_params})
        return other.dictate(turn.shown, turn.message)

    def dictate(self, shown: Array, message: Array) -> Turn:
        """The speaker's turn for `shown`, if it is made to send `message`."""
        channel, length = self._cast.channel, self._cast.modules["speaker"].message_length
        message = jnp.asarray(message)[:, :length]
        if not self._takes_whole_messages:
            return self._say(shown, lambda logits, place: message[:, place])
        symbols = jax.lax.stop_gradient(message) if channel.reinforced else message
        earlier = as_message(channel, symbols)[:, :-1]
        policy = self._run("speaker", "all_logits", self._encoded(shown), earlier)
        return as_turn(channel, symbols, *policy).replace(shown=shown)

    def _run(self, agent: str, method: str, *inputs: Any) -> Any:
        module, variables = self._modules[agent], self.params[agent]
        learns = agent in self._learning
        mutable = [name for name in variables if name != "params" and learns]
        if agent in self._cast.game.shared_networks:
            output, changed = module.apply(variables, *inputs, learns, mutable=mutable)
        elif is_built_in(module):
            return module.apply(variables, *inputs, method=method)
        else:
            self._calls += 1
            keys: Any = self._keys
            rngs = (
                {"dropout": jax.random.fold_in(keys.dropout, _FIRST_CALL + self._calls)}
                if learns
                else {}
            )
            with mode(learns):
                output, changed = module.apply(
                    variables, *inputs, method=method, mutable=mutable, rngs=rngs
                )
        self.params[agent] = variables | jax.lax.stop_gradient(changed)
        return output

    def _of_this_turn(self, key: Array) -> Array:
        return jax.random.fold_in(key, 2**30 + self._turns) if self._turns else key

    def _sender(self, shape: tuple[int, int, int]) -> Sender:
        if self._keys is None:
            return lambda logits, place: self._cast.channel.test(logits)
        return self._cast.channel.sender(self._of_this_turn(self._keys.send), shape, self._step)

    def _delivered(self, turn: Turn) -> Turn:
        if self._keys is not None:
            heard = self._cast.channel.garble(self._of_this_turn(self._keys.noise), turn.message)
            turn = turn.replace(heard=heard)
        self._turns += 1
        return turn

    @property
    def _takes_whole_messages(self) -> bool:
        """Whether the speaker has the shortcut `all_logits`, as the built-in ones do."""
        return is_built_in(speaker := self._cast.modules["speaker"]) and hasattr(
            speaker, "all_logits"
        )

    def _encoded(self, shown: Array) -> Any:
        return self._dropped(self._run("speaker", "encode", shown))

    def _say(self, shown: Array, send: Sender) -> Turn:
        speaker, channel = self._cast.modules["speaker"], self._cast.channel
        encoded, length = self._encoded(shown), speaker.message_length
        if self._takes_whole_messages and not speaker.hears_itself:
            logits, attention = self._run("speaker", "all_logits", encoded, None)
            symbols = sent_at_once(channel, send, logits)
        elif self._takes_whole_messages and channel.reinforced and self.training and length > 1:
            # No gradient passes through a sample. So the symbols before the last are drawn with
            # none, and one pass over them all gives every place's logits.
            frozen = copy.copy(self)
            frozen.params, constant = jax.lax.stop_gradient((self.params, encoded))
            earlier, *_ = frozen._decoded(constant, len(shown), length - 1, send)
            logits, attention = self._run(
                "speaker", "all_logits", encoded, as_message(channel, earlier)
            )
            last = sent(channel, send, logits[:, -1], length - 1)
            symbols = jnp.concatenate([earlier, last[:, None]], axis=1)
        else:
            symbols, logits, attention = self._decoded(encoded, len(shown), length, send)
        return as_turn(channel, symbols, logits, attention).replace(shown=shown)

    def _decoded(self, encoded: Any, rounds: int, length: int, send: Sender) -> tuple[Any, ...]:
        """The first `length` symbols, one after another, with their logits and attention."""
        speaker, start = self._cast.modules["speaker"], self._run("speaker", "start", encoded)
        what = f"In speaker(), {type(speaker).__name__}.step must give"

        def next_logits(state: Any, symbol: Array, place: Any) -> tuple[Any, Array, Array | None]:
            carry, statistics = state
            agents = copy.copy(self)
            agents.params = {"speaker": self.params["speaker"] | statistics}
            agents._calls = self._calls + place.astype(np.uint32)
            output = agents._run("speaker", "step", carry, symbol)
            if not isinstance(output, tuple | list) or len(output) != 3:
                raise Error(
                    f"{what} (carry, logits [rounds, vocab], attention [rounds, vectors] or None). "
                    f"It gave {describe(output)}."
                )
            carry, logits, attention = output
            check_shape(logits, f"{what} logits", rounds=rounds, vocab=speaker.vocab_size)
            return (carry, agents._running_statistics()), logits, attention

        state, shape = (start, self._running_statistics()), (rounds, length, speaker.vocab_size)
        built_in = is_built_in(speaker)
        (_, statistics), steps = decode(
            next_logits, state, shape, self._cast.channel, send, built_in
        )
        self.params["speaker"] = self.params["speaker"] | statistics
        self._calls += 0 if built_in else length
        return steps

    def _running_statistics(self) -> dict[str, Any]:
        return {name: x for name, x in self.params["speaker"].items() if name != "params"}

    def _dropped(self, encoded: Any) -> Any:
        """All the vectors of an object lose the same features."""
        rate = self._cast.dropout
        if self._keys is None or "speaker" not in self._learning or is_zero(rate):
            return encoded
        key = self._of_this_turn(self._keys.dropout)

        def drop(x: Any) -> Any:
            shape = x.shape[0], *[1] * (len(x.shape) - 2), x.shape[-1]
            return x * (jax.random.bernoulli(key, 1 - rate, shape) / (1 - rate))

        return jax.tree.map(drop, encoded, is_leaf=lambda x: isinstance(x, Factored))


class NewAgents(Agents):
    """Agents that make their parameters as a play first uses them."""

    def __init__(self, cast: Cast, keys: Mapping[str, Array]) -> None:
        super().__init__(cast._replace(scores_tables=False), {name: {} for name in cast.modules})
        self.named: set[Path] = set()  # The parameters whose initialiser a user has named.
        self._init_keys = keys

    def create(self, agent: str, *inputs: Any, method: str = "__call__") -> Any:
        """Adds the variables that `method` uses, and gives its output."""
        module: nn.Module = self._cast.modules[agent]
        create = partial(module.init_with_output, self._init_keys[agent], *inputs, method=method)
        if is_built_in(module):
            output, new = create()
        else:
            with mode(training=False), named_initialisers() as named:
                output, new = create()
            self.named |= {(agent, *path) for path in named}
        flat = traverse_util.flatten_dict(new) | traverse_util.flatten_dict(self.params[agent])
        self.params[agent] = traverse_util.unflatten_dict(flat)
        return output

    def apply(self, agent: str, *inputs: Any, method: str = "__call__") -> Any:
        if agent not in self._cast.modules:
            return super().apply(agent, *inputs, method=method)
        return self.create(agent, *inputs, method=method)

    def speak(self, shown: Array) -> Turn:
        check_shape(shown, "In play(), speak() takes", rounds=None, parts=None, features=None)
        self.create("speaker", shown)
        return super().speak(shown)


Play = Callable[[Array, Agents, Batch], Interaction]


def one_turn(key: Array, agents: Agents, batch: Batch) -> Interaction:
    """The usual play: the speaker sends one message, and the listener guesses."""
    turn = agents.speak(batch.shown)
    return agents.mark(batch, [turn], agents.listen(turn.heard, batch))


def as_symbols(turn: Turn) -> Array:
    """The number of each symbol in a turn, [rounds, length]."""
    return jnp.argmax(turn.message, axis=-1)
