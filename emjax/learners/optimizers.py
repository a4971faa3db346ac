"""Optimisers by name, with PyTorch's constants."""

import optax


def optimizer(name: str, learning_rate: float) -> optax.GradientTransformation:
    """Build this inside the step, so that the learning rate can be traced."""
    if name == "rmsprop":
        return optax.rmsprop(learning_rate, decay=0.99, eps=1e-8, eps_in_sqrt=False)
    return {"adam": optax.adam, "sgd": optax.sgd}[name](learning_rate)
