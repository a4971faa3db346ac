"""Pass a language down generations of neural agents, on symbolic meanings."""

import emjax
from emjax.command import run_sweep

if __name__ == "__main__":
    run_sweep(emjax.ILMSymbolic)
