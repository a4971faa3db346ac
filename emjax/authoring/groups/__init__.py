"""The settings that experiments share, in groups. A class has the flags of the groups it inherits.

A group has fields and nothing else, so that it takes no names from the classes that inherit it.
"""

from emjax.authoring.groups.agents import Architecture, Networks, SpeakerAttention
from emjax.authoring.groups.conditions import gives_meanings, imitates, plays
from emjax.authoring.groups.episodes import (
    PPO,
    Talk,
    TeamLanguage,
    TeamNetworks,
    World,
    goes_by_name,
)
from emjax.authoring.groups.generations import Chain, Generations, is_iterated
from emjax.authoring.groups.inheritance import StartingPoint
from emjax.authoring.groups.messages import Lengths, Messages, Probabilities, check_lengths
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
    "Probabilities",
    "Sampling",
    "SpeakerAttention",
    "StartingPoint",
    "Symbols",
    "Talk",
    "TeamLanguage",
    "TeamNetworks",
    "Teams",
    "Validation",
    "World",
    "check_lengths",
    "gives_meanings",
    "goes_by_name",
    "imitates",
    "is_iterated",
    "is_populous",
    "plays",
]
