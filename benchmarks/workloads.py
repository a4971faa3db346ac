"""The settings whose steps the benchmarks measure, by name."""

from typing import Any

import emjax
from emjax.api.interpreting import interpret
from emjax.authoring.experiment import Experiment
from emjax.support.settings import specs_of


def as_its_command_has_it(kind: Any, **settings: Any) -> Any:
    """The experiment with these settings, and with the defaults that it fits to them."""
    (job,) = interpret(kind, None, settings).jobs
    return kind(**{name: job.settings[name] for name in job.settings.specs})


_COARSE: dict[str, Any] = {
    name: value
    for name, value in emjax.ILMShapes.presets["coarse"].items()
    if name in specs_of(emjax.ILMShapes) and name != "method"
} | {"generations": 1, "train_examples": 512}
# Fewer images than the datasets have change no step, and still overflow every cache.
WORKLOADS: dict[str, Experiment] = {
    "onehot_lstm": emjax.OneHot(arch="lstm"),
    "onehot_transformer": emjax.OneHot(arch="transformer"),
    "ilm_softmax": emjax.ILMSymbolic(link="softmax", generations=1),
    "ilm_rl": emjax.ILMSymbolic(link="rl", generations=1),
    "fashion": emjax.Fashion(images_per_type=100),
    "shapes": emjax.ILMShapes(generations=1, train_examples=512),
    "coarse": emjax.ILMShapes(**_COARSE),
}
