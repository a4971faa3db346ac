"""A speaker and a listener in a game: all that they do, except to learn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.gru import GRUListener
from emjax.agents.initial import pytorch_init, with_scaled_embeddings
from emjax.agents.listeners import Listener, Reconstructor, Regressor
from emjax.agents.modes import is_built_in
from emjax.channels import Channel, Sampled
from emjax.checks import describe
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.discrimination import Discrimination
from emjax.games.features import Features
from emjax.games.regression import Regression
from emjax.games.rules import ROUNDS_WITH_LUCK, Rules
from emjax.games.scenes import Scenes
from emjax.games.splits import Pool, Split
from emjax.games.views import Attributes
from emjax.interaction import Batch, Interaction, Turn
from emjax.learners.play import Agents, Cast, Networks, NewAgents, Play, as_symbols, one_turn


@dataclass(frozen=True, eq=False)
class Pair:
    """The fields are those of `Learner` with the same names."""

    game: Rules
    speaker: Any
    listener: Any
    channel: Channel
    play: Play
    dropout: Any
    initial_values: str
    embedding_scale: Any

    @cached_property
    def cast(self) -> Cast:
        """The parts as they play, with the shortcuts that built-in agents can take."""
        modules = {"speaker": self.speaker, "listener": self.listener}
        plain, shared = self.play is one_turn, self.game.shared_networks
        faster = {name: self._with_shortcuts(x) if plain else x for name, x in modules.items()}
        tables = plain and isinstance(self.game, Discrimination)
        tables = tables and isinstance(self.listener, Listener) and is_built_in(self.listener)
        return Cast(
            self.game, modules | shared, faster | shared, self.channel, self.dropout, tables
        )

    def _with_shortcuts(self, module: Any) -> Any:
        if not is_built_in(module):
            return module
        if isinstance(module, Reconstructor | Regressor):
            return module.clone(listener=self._with_shortcuts(module.listener))
        if isinstance(module, GRUListener):
            module = module.clone(discrete=type(self.channel) is Sampled)
        return module.clone(one_hot=type(self.game.views) is Attributes)

    @property
    def convolves(self) -> bool:
        return bool(self.game.shared_networks)

    def split(self, key: Array, data: Data) -> Split:
        """The split that `begin` gives with `key`. It depends on the key and the game alone."""
        split = self.game.split(jax.random.split(key, 4)[0], data)
        if data.frequencies is None:
            return split
        return split._replace(train=split.train.weighted(data.frequencies))

    @property
    def has_luck(self) -> bool:
        """Whether a round in testing may go otherwise under another key."""
        fixed = type(self.game.views) in (Attributes, Features) or isinstance(self.game, Scenes)
        return not fixed or self.play is not one_turn or isinstance(self.game, Discrimination)

    def tested(self, pool: Pool) -> Pool:
        """The places in `pool` of an evaluation's targets. Luck takes many rounds to even out."""
        places = Pool(jnp.arange(len(pool.rows)) % jnp.maximum(pool.size, 1), pool.size)
        return places.repeated(ROUNDS_WITH_LUCK) if self.has_luck else places

    def begin(self, key: Array, data: Data, split: Split | None = None) -> tuple[Networks, Split]:
        """Fresh parameters, and the split. An agent that joins a run is given that run's."""
        if split is None:
            train, holdout = self.split(key, data)
            split = Split(train._replace(scalings=self.game.scalings(data, train)), holdout)
        _, init_key, _, redraw_key = jax.random.split(key, 4)
        names = "speaker", "listener", "perception"
        agents = NewAgents(self.cast, dict(zip(names, jax.random.split(init_key, 3), strict=True)))
        batch = self.game.example(init_key, split.applied_to(data), split.train)
        if self.play is one_turn:  # This makes the same parameters with less tracing.
            batch = self.game.perceive(batch, agents.apply)
            agents.create("speaker", batch.shown)
            agents.listen(
                jnp.zeros((1, self.speaker.message_length, self.speaker.vocab_size)), batch
            )
        else:
            self.interact(init_key, agents, batch)
        params = agents.params
        if self.initial_values == "pytorch":
            params = pytorch_init(redraw_key, params, agents.named)
        return with_scaled_embeddings(params, self.embedding_scale, agents.named), split

    def deal(self, key: Array, data: Data, pool: Pool, targets: Array) -> Batch:
        """A round for each of `targets`, which are places in `pool`."""
        batch = self.game.deal(key, data, pool, targets)
        if isinstance(self.game, Discrimination) and not self.cast.scores_tables:
            return self.game.hide_targets(jax.random.fold_in(key, 2**31 + 1), batch)
        return batch

    def interact(self, key: Array, agents: Agents, batch: Batch) -> Interaction:
        """Plays the rounds of `batch`."""
        interaction = self.play(key, agents, self.game.perceive(batch, agents.apply))
        if not isinstance(interaction, Interaction):
            raise Error(
                "The function from play() must give the Interaction that agents.mark(batch, turns, "
                f"guess) makes. It gave {describe(interaction)}."
            )
        return interaction

    def example(self, params: Networks, split: Split, data: Data) -> Interaction:
        """One round in testing mode, which shows what form the play has."""
        key = jax.random.key(0)
        batch = self.game.example(key, split.applied_to(data), split.train)
        return self.interact(key, Agents(self.cast, params), batch)

    def explains_variance(self, params: Networks, split: Split, data: Data) -> bool:
        """Whether its accuracies are R². A play may have its own idea of success instead."""
        if not isinstance(self.game, Regression):
            return False
        return self.play is one_turn or not self.example(params, split, data).agents.has_own_marks

    def test(
        self, key: Array, params: Networks, data: Data, pool: Pool, targets: Array
    ) -> Interaction:
        """Deals and plays rounds in testing mode."""
        batch = self.deal(key, data, pool, targets)
        played = self.interact(jax.random.fold_in(key, 2**31 + 2), Agents(self.cast, params), batch)
        return played.replace(agents=None)

    def speak(self, params: Networks, shown: Array) -> Turn:
        """The speaker's turn in testing mode, for views [n, parts, features] or for images."""
        agents = Agents(self.cast, params)
        batch = self.game.perceive(Batch(jnp.arange(len(shown)), shown, shown), agents.apply)
        return agents.speak(batch.shown)

    def name(self, params: Networks, data: Data, objects: Array) -> Array:
        """The speaker's symbols [n, length] for each of `objects`, which are rows of the data."""

        def block(rows: Array) -> Array:
            return as_symbols(self.speak(params, self.game.fixed_view(data, rows)))

        return self.in_blocks(block, objects)

    def vectors(self, messages: Array) -> Array:
        """Numbers [n, length] as one-hot symbols, less whatever follows an end symbol."""
        if self.channel.ends:
            messages = messages * jnp.cumprod(messages > 0, axis=1)
        return jax.nn.one_hot(messages, self.speaker.vocab_size)

    def in_blocks(self, function: Callable[[Array], Any], rows: Array, size: int = 0) -> Any:
        """`function(rows)`, on at most `size` rows at once, or as many as the game allows."""
        if (blocks := math.ceil(len(rows) / (size or self.game.block_size))) == 1:
            return function(rows)
        # The blocks are filled up to one size, because a shorter one would be compiled apart.
        padded = jnp.resize(rows, (blocks, math.ceil(len(rows) / blocks), *rows.shape[1:]))
        results = jax.lax.map(function, padded)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(rows)], results)
