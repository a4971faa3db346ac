"""Speakers and listeners, as Flax modules."""

from emjax.agents.gru import GRUListener, GRUSpeaker
from emjax.agents.listeners import LSTMListener, Reconstructor, Regressor, TransformerListener
from emjax.agents.speakers import LSTMSpeaker, Speaker, TransformerSpeaker

__all__ = [
    "GRUListener",
    "GRUSpeaker",
    "LSTMListener",
    "LSTMSpeaker",
    "Reconstructor",
    "Regressor",
    "Speaker",
    "TransformerListener",
    "TransformerSpeaker",
]
