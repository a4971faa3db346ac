"""Optimisers by name, with PyTorch's constants."""

from functools import partial

import optax


def optimizer(name: str, learning_rate: float) -> optax.GradientTransformation:
    """Build this inside the step, so that the learning rate can be traced."""
    rmsprop = partial(optax.rmsprop, decay=0.99, eps=1e-8, eps_in_sqrt=False)
    by_name = {"adam": optax.adam, "rmsprop": rmsprop, "sgd": optax.sgd}
    # One long vector compiles sooner, and runs faster, than many short ones.
    return optax.flatten(by_name[name](learning_rate))
