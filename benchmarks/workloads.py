"""The settings whose steps the benchmarks measure, by name."""

import emjax
from emjax.authoring.experiment import Experiment

# Fewer images than the datasets have change no step, and still overflow every cache.
WORKLOADS: dict[str, Experiment] = {
    "onehot_lstm": emjax.OneHot(arch="lstm"),
    "onehot_transformer": emjax.OneHot(arch="transformer"),
    "ilm_softmax": emjax.ILMSymbolic(link="softmax", generations=1),
    "ilm_rl": emjax.ILMSymbolic(link="rl", generations=1),
    "fashion": emjax.Fashion(images_per_type=100),
    "shapes": emjax.ILMShapes(generations=1, train_examples=512),
}
