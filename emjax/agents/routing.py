"""Agents that route: each place of a message learns which part of the object it is about.

A place has a weight for each part, its *routes*, which are the same for every object. It chooses a
part by those weights, and then a symbol from that part alone. So no symbol can depend on how two
parts go together, and a place that wavers between parts is only noisier. That is what drives its
routes to one part, with no penalty on them.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.linear import LinearListener, LinearSpeaker

Head = Callable[[Array], Array]
"""Turns vectors [..., width] into a listener's outputs, [..., answers, size]."""

_LEAST_CHANCE = 1e-30  # Keeps the logarithm of a chance finite.


class _Routes(nn.Module):
    """Each place's weights [length, parts], which sum to 1 and start even."""

    @nn.compact
    def __call__(self, length: int, parts: int) -> Array:
        return nn.softmax(self.param("logits", nn.initializers.zeros, (length, parts)))


def _policy(logits: Array, routes: Array) -> Array:
    """Each symbol's log-probability [n, length, vocab], from logits [n, parts, length, vocab]."""
    chances = jnp.sum(routes.T[..., None] * nn.softmax(logits), axis=1)
    return jnp.log(chances + _LEAST_CHANCE)


class RoutingSpeaker(LinearSpeaker):
    """Each place has a layer of its own, which sees one part. Its routes are its attention."""

    def setup(self) -> None:
        super().setup()
        self.routes = _Routes()

    def all_logits(self, encoded: Factored, earlier: object) -> tuple[Array, Array]:
        (rounds, parts, _), length = encoded.shape, self.message_length
        routes = self.routes(length, parts)
        logits = self.output(encoded.whole()).reshape(rounds, parts, length, self.vocab_size)
        return _policy(logits, routes), jnp.broadcast_to(routes, (rounds, length, parts))


class RoutingListener(LinearListener):
    """Has routes of its own, from each place to the parts of a candidate or to its answers.

    A candidate's score is the log-probability that a routing speaker with the listener's weights
    would send the message for it.
    """

    def setup(self) -> None:
        super().setup()
        self.routes = _Routes()

    def __call__(self, message: Array, candidates: Array) -> Array:
        rounds, count, *shape = candidates.shape
        said = self._said_of(message, candidates.reshape(-1, *shape))
        return jnp.einsum("rts,rcts->rc", message, said.reshape(rounds, count, *said.shape[1:]))

    def score_table(self, message: Array, table: Array, places: Array | None = None) -> Array:
        scores = jnp.einsum("rts,nts->rn", message, self._said_of(message, table))
        return scores if places is None else jnp.take_along_axis(scores, places, axis=1)

    def attention(self, message: Array, objects: Array) -> Array:
        (rounds, length, _), parts = message.shape, self.encoder(objects).shape[1]
        return jnp.broadcast_to(self.routes(length, parts), (rounds, length, parts))

    def routed_logits(self, message: Array, head: Head) -> Array:
        """Logits [rounds, attributes, values], as the sum of what each place says of an attribute.

        A place is about an attribute with the chance of that route, and otherwise leaves all its
        values equally likely. So a place with a weak route cannot rule a value out, however seldom
        its symbol has come with that value.
        """
        outputs, routes = self._outputs(message, head)
        chances = routes * nn.softmax(outputs) + (1 - routes) / outputs.shape[-1]
        return jnp.einsum("rts,stav->rav", message, jnp.log(chances + _LEAST_CHANCE))

    def routed_numbers(self, message: Array, head: Head) -> Array:
        """Real numbers [rounds, parts, features]. Each place adds to a part by that route."""
        outputs, routes = self._outputs(message, head)
        return jnp.einsum("rts,stpf->rpf", message, routes * outputs)

    def _vectors(self, message: Array) -> Array:
        """The vector of every symbol in every place of such a message, [vocab, length, width]."""
        _, length, vocab = message.shape
        return self.read(jnp.broadcast_to(jnp.eye(vocab)[:, None], (vocab, length, vocab)))

    def _outputs(self, message: Array, head: Head) -> tuple[Array, Array]:
        """The head's outputs [vocab, length, answers, size], and the routes to multiply them by."""
        outputs = head(self._vectors(message))
        return outputs, self.routes(*outputs.shape[1:3])[..., None]

    def _said_of(self, message: Array, objects: Array) -> Array:
        """Each symbol's log-probability in each place, for each object: [n, length, vocab]."""
        logits = jnp.einsum("npw,stw->npts", self.encoder(objects).whole(), self._vectors(message))
        return _policy(logits, self.routes(message.shape[1], logits.shape[1]))
