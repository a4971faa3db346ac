"""Keeps new runs out of a sweep whose stored runs had rules that 0.4.0 has mended.

The stored runs still open and train on. But no mean may be taken over runs of both kinds.
"""

from collections.abc import Sequence
from typing import Any

from emjax.games.former_rules import former_rule
from emjax.job import Job
from emjax.store.migrations import UP_TO_0_3
from emjax.support.errors import Error


def check_growth(trained_by: list[list[list[Any]]], jobs: Sequence[Job]) -> None:
    """Refuses new runs in a sweep whose rules have been mended. `trained_by` is its manifest's."""
    if not any(versions[0][0] in UP_TO_0_3 for versions in trained_by):
        return
    for job in jobs:
        if difference := former_rule(job.learner.cast.game):
            raise Error(
                f"its runs are from before emjax 0.4.0, when {difference}. New runs could not be "
                "averaged with them."
            )
