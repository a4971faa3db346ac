"""Train agents with and without attention on the one-hot referential game."""

import emjax
from emjax.command import run_sweep

if __name__ == "__main__":
    run_sweep(emjax.OneHot)
