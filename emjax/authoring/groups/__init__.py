"""The settings that experiments share, in groups. A class has the flags of the groups it inherits.

A group has fields and nothing else, so that it takes no names from the classes that inherit it.
"""

from emjax.authoring.groups.agents import Architecture, Networks, SpeakerAttention
from emjax.authoring.groups.conditions import imitates, plays
from emjax.authoring.groups.episodes import PPO, Talk, TeamNetworks
from emjax.authoring.groups.generations import Chain, Generations
from emjax.authoring.groups.inheritance import StartingPoint
from emjax.authoring.groups.messages import Lengths, Messages, check_lengths
from emjax.authoring.groups.objects import ExportedData, Features, Symbols
from emjax.authoring.groups.populations import Populations, Teams, is_populous
from emjax.authoring.groups.splits import HeldOutNumber, HeldOutShare, Sampling, Validation
from emjax.authoring.groups.training import Budget, Entropy, Estimator, ListenerRate, Optimizer

__all__ = [
    "PPO",
    "Architecture",
    "Budget",
    "Chain",
    "Entropy",
    "Estimator",
    "ExportedData",
    "Features",
    "Generations",
    "HeldOutNumber",
    "HeldOutShare",
    "Lengths",
    "ListenerRate",
    "Messages",
    "Networks",
    "Optimizer",
    "Populations",
    "Sampling",
    "SpeakerAttention",
    "StartingPoint",
    "Symbols",
    "Talk",
    "TeamNetworks",
    "Teams",
    "Validation",
    "check_lengths",
    "imitates",
    "is_populous",
    "plays",
]
