"""The sweeps in options.zip, which commit 9a5a15f trained."""

import emjax
from examples.clocks import Clocks
from examples.slot_speaker import Slots
from tests.released.programs import Branching, Namesakes, Repeating

SMALL = {"width": 8, "batch_size": 16, "seeds": 1, "learning_rate": 0.01}
OWN = SMALL | {"arch": "gru", "candidates": 4, "vocab_size": 8}
GRID = OWN | {"values": 4}
SYMBOLIC = SMALL | {"values": 4, "holdout_size": 4, "message_length": 3}
FEATURES = {"backbone": "resnet18", "images_per_type": 2}
FASHION = OWN | FEATURES | {"eval_rounds": 15, "data_dir": "data"}
SCENES = {"shapes": 1, "size": 16, "train_examples": 24, "holdout_examples": 8, "data_dir": "data"}
SHAPES = SMALL | SCENES | {"channels": 2, "message_length": 2, "vocab_size": 8, "batch_size": 8}

_TRAINED = {"steps": 305, "eval_every": 100}
_REINFORCED = _TRAINED | {"baseline": "moving_average"}
_LONGER = {"steps": 308}
_CHAIN = {"generations": 2, "supervised_steps": 30, "steps": 300, "eval_every": 5}

# Each work directory's experiment and settings, and what is raised to resume it.
STORED = {
    "population": (
        emjax.OneHot,
        GRID | _REINFORCED | {"speakers": 2, "listeners": 3, "reset_every": 102},
        _LONGER,
    ),
    "noisy_chain": (
        emjax.OneHot,
        GRID | _REINFORCED | _CHAIN | {"noise": 0.05, "lengths": "variable", "length_cost": 0.01},
        {"generations": 3},
    ),
    "gumbel": (
        emjax.OneHot,
        GRID | _TRAINED | {"link": ["gumbel", "straight_through"], "cooling_steps": 400},
        _LONGER,
    ),
    "teaching": (
        emjax.OneHot,
        GRID | _REINFORCED | {"arch": "lstm", "teaching_steps": 20},
        {"teaching_steps": 23},
    ),
    # Ctrl-C came at step 12 of the second generation's first lesson.
    "stopped": (emjax.ILMSymbolic, SYMBOLIC | _CHAIN | {"seeds": 2, "checkpoint_every": 12}, {}),
    "objects": (
        emjax.OneHot,
        OWN | _REINFORCED | {"arch": "transformer", "objects": "objects.csv"},
        _LONGER,
    ),
    "clocks": (Clocks, OWN | _REINFORCED | {"eval_rounds": 18, "wobble": [0.02, 0.1]}, _LONGER),
    "slots": (Slots, GRID | _REINFORCED, _LONGER),
    "fashion": (emjax.Fashion, FASHION | _REINFORCED | {"attention": "none"}, _LONGER),
    "scenes": (
        emjax.ILMShapes,
        SHAPES | _TRAINED | {"generations": 1, "dropout": 0, "learning_rate": 0.001},
        _LONGER,
    ),
    "branching": (
        Branching,
        OWN | _REINFORCED | {"eval_rounds": 4, "blur": [0, 0.2], "entropy_weight": [0.05, 0.1]},
        _LONGER,
    ),
    "repeating": (Repeating, OWN | _REINFORCED | {"eval_rounds": 4}, _LONGER),
    "namesakes": (Namesakes, GRID | _REINFORCED, _LONGER),
}
