"""Train agents that talk while they act in an environment, and find out whether anyone listens."""

import emjax
from emjax import extend

if __name__ == "__main__":
    extend.main(emjax.Episodes)
