"""Play the referential game on your own embeddings or pictures."""

import emjax
from emjax import extend

if __name__ == "__main__":
    extend.main(emjax.ReferentialGame)
