"""Writes a vector for each of 18,000 Fashion-MNIST scenes, on which examples/imitation.py can play.

It is the mean of an image's patches. First export them:

python -m data_prep.fashion --backbone=resnet18_layer2_3 --images_per_type=400
python -m reproduction.pooled_features
"""

from pathlib import Path

import numpy as np

from emjax.authoring.sources import exported
from emjax.datasets.fashion import FashionData
from emjax.support import command

FILE = Path("runs", "fashion_features.npy")


def write() -> str:
    dataset = FashionData(backbone="resnet18_layer2_3", images_per_type=400)
    exported.check_built([dataset])
    pooled = np.asarray(dataset.read().features).mean(axis=2, dtype=np.float32)
    FILE.parent.mkdir(exist_ok=True)
    np.save(FILE, pooled.reshape(-1, pooled.shape[-1]))
    return f"Wrote {FILE}"


if __name__ == "__main__":
    command.run(__doc__, {}, write)
