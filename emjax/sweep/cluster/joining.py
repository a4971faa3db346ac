"""Joins the other processes, and shares values with them."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from emjax.support.errors import Error
from emjax.sweep.cluster import remote
from emjax.sweep.cluster.mail import SILENT_SECONDS, Mail, as_message
from emjax.sweep.hosts import Hosts
from emjax.sweep.options import Options

# The others wait this long at their exit, while the leader's program goes on to draw a report.
_SHUTDOWN_SECONDS = 3600


class Cluster(Hosts):
    def __init__(self, mail: Mail) -> None:
        self.mail, self._gathers = mail, itertools.count()
        self.processes, self.index = jax.process_count(), jax.process_index()

    def gather(self, value: Any) -> list[Any]:
        name = f"gather/{next(self._gathers)}"
        self.mail.post(f"{name}/{self.index}", json.dumps(value).encode())
        posted = (self.mail.collect(f"{name}/{i}", i, keep=True) for i in range(self.processes))
        return list(map(json.loads, posted))

    def train(self, engine: Any, groups: Sequence[Any], recorder_of: Any) -> int:
        return remote.train_on_hosts(engine, groups, recorder_of, self, self.mail)


@contextlib.contextmanager
def joined(options: Options) -> Iterator[Hosts]:
    """Waits for the other processes that `options` name. They hear of whatever ends this one."""
    _initialize(options)
    if jax.process_count() == 1:
        yield Hosts()
        return
    if len({len(jax.local_devices(index)) for index in range(jax.process_count())}) > 1:
        raise Error("The processes need equally many devices. On CPUs, set JAX_NUM_CPU_DEVICES.")
    mail, reason = Mail(), f"Process {jax.process_index()} has stopped."
    try:
        yield Cluster(mail)
    except Exception as error:
        reason = as_message(error)
        raise
    finally:
        mail.close(reason)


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
        raise Error(
            f"{flag} could not join the other processes: {error} Your program must make no JAX "
            "array before that, as importing JaxMARL does. If it needs to, have it call "
            "jax.distributed.initialize first."
        ) from error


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
