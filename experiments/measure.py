"""Print every metric for a language in a file, from any tool.

FILE is a table with a `message` column and a column for each attribute; JSON or JSON Lines; an
array saved by NumPy or PyTorch; any of EGG's dumps; or bare messages, one a line. The command says
what it read. If the file could mean two things, it is refused with the flag for each.
"""

from emjax.command import run
from emjax.measuring import Measure, report

if __name__ == "__main__":
    run(__doc__, Measure.specs(), report, "FILE")
