"""The built-in experiments. Each is one file, which uses only what a user's own file can."""

BUILT_IN = {
    "onehot": "onehot.OneHot",
    "fashion": "fashion.Fashion",
    "ilm_symbolic": "ilm_symbolic.ILMSymbolic",
    "ilm_shapes": "ilm_shapes.ILMShapes",
    "referential": "referential_game.ReferentialGame",
    "reconstruction": "reconstruction_game.ReconstructionGame",
    "episodes": "episodes.Episodes",
}
"""The module and the class of each, by the name that its work directories have."""
