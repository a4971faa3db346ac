"""The sweeps in release_0_3_0.zip, which commit a2c8ec1 trained."""

TINY = {"width": 8, "batch_size": 32, "seeds": 1, "eval_every": 100, "steps": 300}
FAST = TINY | {"learning_rate": 0.01}
GRID = FAST | {"arch": "gru", "values": 4, "vocab_size": 8}
EPISODES = TINY | {"eval_episodes": 512}
DATASET = {
    "backbone": "resnet18_layer2_3",
    "images_per_type": 2,
    "smoothing": 0.5,
    "whitened_channels": 4,
    "data_dir": "data",
}
PARTICLES = {"environment": "MPE_simple_speaker_listener_v4", "idle": "speaker_0"}

# For each work directory: its experiment, its settings, and the flags that its upgrade step adds.
SWEEPS = {
    "vault": ("vault.Heist", EPISODES, {}),
    "ring": (
        "OneHot",
        GRID | {"candidates": 4, "speakers": 4, "listeners": 4, "graph": "ring"},
        {},
    ),
    "validated": (
        "ILMSymbolic",
        GRID | {"attributes": 4, "holdout_size": 4, "generations": 1, "validation_fraction": 0.25},
        {},
    ),
    "eavesdropper": ("eavesdropper.Eavesdropper", FAST, {}),
    "fashion": ("Fashion", FAST | DATASET | {"arch": "detector", "eval_rounds": 300}, {}),
    "passing_on": ("mended.PassingOn", GRID, {"link": "gumbel"}),
    "own_rules": (
        "mended.OwnRules",
        GRID | {"candidates": 2, "holdout_fraction": 0.125},
        {"holdout_fraction": 0.25},
    ),
    "namesakes": ("mended.Namesakes", EPISODES, {}),
    "frozen": ("Episodes", EPISODES | {"freeze": "player_0"}, {"freeze": "shared"}),
    "particles": ("Episodes", EPISODES | PARTICLES, {"horizon": 25}),
}
