import re
import subprocess
import sys

import pytest


@pytest.mark.oracle
def test_the_benchmark_times_both_sides_of_each_workload():
    from benchmarks.speed import WORKLOADS

    flags = ["--seeds=2", "--turns=1", "--seconds=0.1"]
    table = subprocess.check_output([sys.executable, "-m", "benchmarks.speed", *flags], text=True)
    for name in WORKLOADS:
        assert re.search(rf"\| {re.escape(name)} +\| [\d,]+ +\| [\d,]+ +\| [\d.]+ \(", table)
