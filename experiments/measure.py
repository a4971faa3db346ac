"""Print every metric for a language in a file, from any tool.

FILE is CSV or TSV with a `message` column and a column an attribute; JSON Lines of "meaning" and
"message"; the dump of EGG's external game; or bare messages, one a line. Spaces separate symbols.
"""

from emjax.catalog.measure import Measure
from emjax.command import run

if __name__ == "__main__":
    run(__doc__, Measure.specs(), lambda path, **given: Measure(**given).report(path), "FILE")
