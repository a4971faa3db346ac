"""Several processes as one sweep, through `jax.distributed`.

Each trains its own groups on its own devices. One is the leader: it alone touches the work
directory, on behalf of them all. So they need no shared file system.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax

from emjax.errors import Error
from emjax.options import Options
from emjax.sweep.mail import SILENT_SECONDS, Mail

# The others wait this long at their exit, while the leader's program goes on to draw a report.
_SHUTDOWN_SECONDS = 3600


class Hosts:
    """The processes of a sweep. They must all call the same methods in the same order."""

    def __init__(self, mail: Mail | None = None) -> None:
        self.mail, self.leader, self._gathers = mail, 0, itertools.count()
        self.processes: int = jax.process_count() if mail else 1
        self.index: int = jax.process_index() if mail else 0

    @property
    def leads(self) -> bool:
        return self.index == self.leader

    def gather(self, value: Any) -> list[Any]:
        """The `value` of every process, by way of JSON."""
        if self.mail is None:
            return [value]
        name = f"gather/{next(self._gathers)}"
        self.mail.post(f"{name}/{self.index}", json.dumps(value).encode())
        posted = (self.mail.collect(f"{name}/{i}", i, keep=True) for i in range(self.processes))
        return list(map(json.loads, posted))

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


@contextlib.contextmanager
def joined(options: Options) -> Iterator[Hosts]:
    """Waits for any other processes that `options` name. They hear of whatever ends this one."""
    if options.cluster != "none" or options.coordinator:
        _initialize(options)
    if (options.cluster == "none" and not options.coordinator) or jax.process_count() == 1:
        yield Hosts()
        return
    if len({len(jax.local_devices(index)) for index in range(jax.process_count())}) > 1:
        raise Error("The processes need equally many devices. On CPUs, set JAX_NUM_CPU_DEVICES.")
    mail, reason = Mail(), f"Process {jax.process_index()} has stopped."
    try:
        yield Hosts(mail)
    except Exception as error:
        reason = as_message(error)
        raise
    finally:
        mail.close(reason)


def as_message(error: BaseException) -> str:
    """What the other processes say of an error in this one."""
    if isinstance(error, Error):
        return str(error)
    return f"Process {jax.process_index()} failed with {error!r}. Its own output says more."


def leave() -> None:
    """Lets every process end in its own time. After this, none can begin another sweep."""
    jax.distributed.shutdown()


def _initialize(options: Options) -> None:
    if jax.distributed.is_initialized():
        return
    try:
        jax.distributed.initialize(
            **_how(options),
            # JAX ends all the processes without a word, so emjax has to notice a death first.
            heartbeat_timeout_seconds=SILENT_SECONDS + 10,
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except (RuntimeError, ValueError, KeyError) as error:
        flag = "--coordinator" if options.coordinator else f"--cluster={options.cluster}"
        raise Error(f"{flag} could not join the other processes: {error}") from error


def _how(options: Options) -> dict[str, Any]:
    if options.cluster == "tpu":
        return {}  # JAX tells a TPU VM from a GKE pod itself
    if options.cluster == "slurm":
        if "SLURM_STEP_NODELIST" not in os.environ:
            raise Error("--cluster=slurm needs a command that srun started.")
        return {"cluster_detection_method": "slurm"}
    # By itself, the coordinator would listen on every interface.
    address = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", options.coordinator)
    return {
        "coordinator_address": options.coordinator,
        "coordinator_bind_address": address,
        "num_processes": options.processes,
        "process_id": options.process_index,
        "cluster_detection_method": "deactivate",
    }
