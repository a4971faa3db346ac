"""The processes that share a sweep. Usually there is one, and `cluster/` extends this for more."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from emjax.support.errors import Error


class Hosts:
    """A sweep's processes, which all call the same methods in turn. The leader has the files."""

    processes, index, leader = 1, 0, 0

    @property
    def leads(self) -> bool:
        return self.index == self.leader

    def gather(self, value: Any) -> list[Any]:
        """The `value` of every process. Between processes it goes as JSON."""
        return [value]

    def train(self, engine: Any, groups: Sequence[Any], recorder_of: Any) -> int:
        """Has the engine train the groups, and gives the signal that stopped any process, or 0."""
        engine.train(groups, recorder_of)
        return int(engine.interrupts.pending)

    def elect(self, claim: Callable[[], Any]) -> None:
        """The first process with the greatest `claim` becomes the leader."""
        if self.processes > 1:
            claims = self.gather(claim())
            self.leader = claims.index(max(claims))

    def lead(self, action: Callable[[], Any]) -> Any:
        """Runs `action` on the leader. All get its result, by way of JSON, or its `Error`."""
        return self.gather(action() if self.leads else None)[self.leader]

    def check_same(self, what: Any, words: str) -> None:
        """Refuses, on every process, unless all have the same JSON. `words` say what that is."""
        first, *others = self.gather(what)
        if any(other != first for other in others):
            raise Error(f"The processes were given different {words}")


def refuse_unjoined() -> None:
    """The hosts of a TPU slice see one another's chips, even if they have not joined.

    Each would then train every run, and fail at its first checkpoint.
    """
    if (processes := jax.process_count()) > 1 and not jax.distributed.is_initialized():
        raise Error(
            f"This machine is one of the {processes} hosts of a TPU slice. Add --cluster=tpu, and "
            "start the same command on each of them. They then share the sweep."
        )


def leave() -> None:
    """Lets every process end in its own time. After this, none can begin another sweep."""
    jax.distributed.shutdown()
