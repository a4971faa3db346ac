"""Train agents with and without attention on pairs of Fashion-MNIST items."""

import emjax
from emjax import extend

if __name__ == "__main__":
    extend.main(emjax.Fashion)
