"""Print every metric for a language in a file, from any tool.

FILE is a table with a `message` column and a column for each attribute; JSON or JSON Lines; an
array saved by NumPy or PyTorch; any of EGG's dumps; or bare messages, one a line. The command says
what it read. If the file could mean two things, it is refused with the flag for each.
"""

from emjax.api.measuring import Measure, report
from emjax.support.command import run
from emjax.support.settings import specs_of

if __name__ == "__main__":
    run(__doc__, specs_of(Measure), report, "FILE")
