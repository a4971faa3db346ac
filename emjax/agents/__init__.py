"""Speakers, listeners and actors, as Flax modules."""

from emjax.agents.actors import Actor, Critic, MemorylessActor, PooledCritic
from emjax.agents.backbones import backbone, normalized
from emjax.agents.detectors import DetectorListener, DetectorSpeaker
from emjax.agents.given import Pretrained
from emjax.agents.gru import GRUListener, GRUSpeaker
from emjax.agents.linear import LinearListener, LinearSpeaker
from emjax.agents.listeners import LSTMListener, Reconstructor, Regressor, TransformerListener
from emjax.agents.perception import Perception
from emjax.agents.routing import RoutingListener, RoutingSpeaker
from emjax.agents.speakers import LSTMSpeaker, Speaker, TransformerSpeaker

__all__ = [
    "Actor",
    "Critic",
    "DetectorListener",
    "DetectorSpeaker",
    "GRUListener",
    "GRUSpeaker",
    "LSTMListener",
    "LSTMSpeaker",
    "LinearListener",
    "LinearSpeaker",
    "MemorylessActor",
    "Perception",
    "PooledCritic",
    "Pretrained",
    "Reconstructor",
    "Regressor",
    "RoutingListener",
    "RoutingSpeaker",
    "Speaker",
    "TransformerListener",
    "TransformerSpeaker",
    "backbone",
    "normalized",
]
