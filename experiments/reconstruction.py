"""Play the reconstruction game on a grid of attributes, a table, or real vectors."""

import emjax
from emjax import extend

if __name__ == "__main__":
    extend.main(emjax.ReconstructionGame)
