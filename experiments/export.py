"""Write one run's agents into a folder, from which they run with JAX alone.

The folder also gets the weights, the language, a text on how to call the agents, and a page on
which a person can play with them. It must be new or empty, or an earlier export.
"""

from emjax.api.exporting.exporter import ExportFlags, command
from emjax.support.command import run
from emjax.support.settings import specs_of

if __name__ == "__main__":
    run(__doc__, specs_of(ExportFlags), command, "WORKDIR FOLDER...")
