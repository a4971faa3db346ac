"""Train agents with and without attention on pairs of Fashion-MNIST items."""

import emjax
from emjax.command import run_sweep

if __name__ == "__main__":
    run_sweep(emjax.Fashion)
