"""Train agents with and without attention on the one-hot referential game."""

import emjax
from emjax import extend

if __name__ == "__main__":
    extend.main(emjax.OneHot)
