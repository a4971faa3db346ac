"""Pass a language down generations of neural agents, on symbolic meanings."""

import emjax
from emjax import extend

if __name__ == "__main__":
    extend.main(emjax.ILMSymbolic)
