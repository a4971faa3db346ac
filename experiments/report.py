"""Write report.html, with the papers' figures, into the first work directory.

Sweeps with the same scores are compared with one another, and need not have finished. Each
figure and table is also saved for a paper, in the folder report/.
"""

from emjax.api.reports import report
from emjax.reporting.options import ReportOptions
from emjax.support.command import run
from emjax.support.settings import specs_of

if __name__ == "__main__":
    run(__doc__, specs_of(ReportOptions), report, "WORKDIR...")
