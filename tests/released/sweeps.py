"""The sweeps in version3.zip, which commit 36c1134 trained. Their paths are within the archive."""

TINY = {"width": 8, "batch_size": 32, "seeds": 1, "learning_rate": 0.02, "eval_every": 100}
OWN = TINY | {"arch": "gru", "candidates": 4, "vocab_size": 8, "steps": 300}
OWN |= {"baseline": "batch_mean"}
GRID = OWN | {"values": 4}
VECTORS = TINY | {"steps": 300, "vocab_size": 8, "message_length": 2}
LABELLED = VECTORS | {"features": "features.npy", "labels": "labels.csv", "frequencies": "count"}
CHOICE = {"candidates": 4, "eval_rounds": 256}
LONGER = {"steps": 305}

# For each work directory: its experiment, its settings, and what is raised to train on.
# An example is named by its file in the archive's programs/, which is as it was at that commit.
SWEEPS = {
    # Commit fdc511b, the last that wrote format 2, trained this one in a bucket.
    "format2": ("OneHot", GRID | {"checkpoint_every": 100}, LONGER),
    "bucket": ("OneHot", GRID | {"checkpoint_every": 100, "tensorboard": True}, LONGER),
    # It began with noise=0.1 and one seed, so its settings are not in the order of a product.
    "grown": ("OneHot", GRID | {"noise": [0.05, 0.1], "seeds": 2}, LONGER),
    "cases": ("OneHot", OWN | {"cases": "values=4; values=5 message_length=3"}, LONGER),
    "kept": (
        "OneHot",
        GRID | {"generations": 2, "supervised_steps": 60, "keep_every": 150, "teaching_steps": 10},
        {"teaching_steps": 15},
    ),
    "inherited": (
        "OneHot",
        GRID
        | {"init_from": "grown", "init_where": "noise=0.1", "init_agents": "speaker"}
        | {"freeze": "speaker"},
        LONGER,
    ),
    "referential": (
        "ReferentialGame",
        LABELLED | CHOICE | {"listener_features": "listener.npy", "target": "labels"},
        LONGER,
    ),
    "referential_chain": (
        "ReferentialGame",
        LABELLED | CHOICE | {"distractors": "hard", "generations": 2, "supervised_steps": 60},
        {"generations": 3},
    ),
    "reconstruction": ("ReconstructionGame", LABELLED | {"cooling_steps": 300}, LONGER),
    "reconstruction_population": (
        "ReconstructionGame",
        VECTORS | {"attributes": 1, "values": 12, "speakers": 2, "cooling_steps": 300},
        LONGER,
    ),
    "pictures": (
        "ReferentialGame",
        VECTORS | CHOICE | {"features": "data/emjax_images/photos_resnet18_hub_pooled"},
        LONGER,
    ),
    "abbreviation": (
        "abbreviation.Abbreviation",
        TINY | {"variant": "lazimpa", "values": 12, "message_length": 3, "steps": 300},
        LONGER,
    ),
    "clocks": ("clocks.Clocks", OWN, LONGER),
    "comparing_listener": ("comparing_listener.Comparing", GRID, LONGER),
    "continuous_channel": (
        "continuous_channel.Continuous",
        TINY | {"values": 4, "candidates": 4, "steps": 300},
        LONGER,
    ),
    "dialogue": ("dialogue.Dialogue", TINY | {"steps": 300}, LONGER),
    "generalization": (
        "generalization.Generalization",
        TINY | {"values": 5, "steps": 300, "teaching_steps": 10},
        {"teaching_steps": 15},
    ),
    "imitation": (
        "imitation.Imitating",
        VECTORS
        | {"features": "features.npy", "speakers": 2, "listeners": 2, "class_size": 2}
        | {"eval_rounds": 64},
        LONGER,
    ),
    "slot_speaker": ("slot_speaker.Slots", GRID, LONGER),
    "small_vocabulary": ("small_vocabulary.SmallVocabulary", GRID, LONGER),
    "task_and_talk": (
        "task_and_talk.TaskAndTalk",
        TINY | {"steps": 300, "learning_rate": 0.003},
        LONGER,
    ),
    "unseen_combinations": ("unseen_combinations.UnseenCombinations", GRID, LONGER),
}
