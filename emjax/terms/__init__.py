"""Terms are the summands of the loss.

A term is a function from an `Interaction` to one number. It may return `(number, curves)`, where
`curves` is a dict of more numbers to record. A term with state is a `Term`.
"""

from emjax.terms.proximal import ClippedPolicy, value_loss
from emjax.terms.regularisers import EntropyBonus, KLToAverage, LengthCost
from emjax.terms.reinforce import Reinforce, ReinforceChoice
from emjax.terms.rounds import listener_loss, log_likelihood
from emjax.terms.sums import Only, Sum, Term
from emjax.terms.usual import standard

__all__ = [
    "ClippedPolicy",
    "EntropyBonus",
    "KLToAverage",
    "LengthCost",
    "Only",
    "Reinforce",
    "ReinforceChoice",
    "Sum",
    "Term",
    "listener_loss",
    "log_likelihood",
    "standard",
    "value_loss",
]
