"""All that an experiment is written with. `emjax.extend` gives users the same names."""

from emjax.authoring import generations, groups, parts, sources
from emjax.authoring.estimator import estimator_defaults
from emjax.authoring.experiment import Experiment
from emjax.authoring.hooks import hook
from emjax.authoring.iterated_learning import IteratedLearning, listener_samples
from emjax.authoring.measures import OF_ALL_MEANINGS
from emjax.authoring.one_round import OneRound
from emjax.authoring.optimizers import in_lessons
from emjax.authoring.reconstruction import Reconstruction
from emjax.authoring.referential import FIGURE_2, Referential, candidates_for
from emjax.authoring.splitting import holdout_of
from emjax.authoring.with_meanings import WithMeanings
from emjax.job import ResultColumns
from emjax.support.legend import Legend
from emjax.support.settings import Settings, adjusted, assigned, choice, setting, specs_of
from emjax.support.source_code import names_read

__all__ = [
    "FIGURE_2",
    "OF_ALL_MEANINGS",
    "Experiment",
    "IteratedLearning",
    "Legend",
    "OneRound",
    "Reconstruction",
    "Referential",
    "ResultColumns",
    "Settings",
    "WithMeanings",
    "adjusted",
    "assigned",
    "candidates_for",
    "choice",
    "estimator_defaults",
    "generations",
    "groups",
    "holdout_of",
    "hook",
    "in_lessons",
    "listener_samples",
    "names_read",
    "parts",
    "setting",
    "sources",
    "specs_of",
]
