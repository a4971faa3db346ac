"""Several processes as one sweep, through `jax.distributed`.

Every process runs the same loop on its own devices. The first is the leader: it alone touches the
work directory, and tells the others what it found. So they need no shared file system.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from emjax.errors import Error
from emjax.options import Options

_SILENT_SECONDS = 30  # after which JAX takes a process for dead, and ends the others


class Hosts(NamedTuple):
    processes: int = 1
    leads: bool = True

    @classmethod
    def join(cls, options: Options) -> "Hosts":
        """Waits for the other processes, if `options` name any."""
        if options.cluster == "none" and not options.coordinator:
            return cls()
        if not jax.distributed.is_initialized():
            try:
                jax.distributed.initialize(
                    **_how(options), heartbeat_timeout_seconds=_SILENT_SECONDS
                )
            except (RuntimeError, ValueError, KeyError) as error:
                flag = "--coordinator" if options.coordinator else f"--cluster={options.cluster}"
                raise Error(f"{flag} could not join the other processes: {error}") from error
        if len({len(jax.local_devices(index)) for index in range(jax.process_count())}) > 1:
            raise Error(
                "The processes need equally many devices. On CPUs, set JAX_NUM_CPU_DEVICES."
            )
        multihost_utils.sync_global_devices("joined")
        return cls(jax.process_count(), jax.process_index() == 0)

    def lead(self, action: Callable[[], Any]) -> Any:
        """Runs `action` on the leader. All get its result, by way of JSON, or its `Error`."""
        if self.processes == 1:
            return action()
        try:
            outcome = {"result": action() if self.leads else None}
        except Error as error:
            outcome = {"error": str(error)}
        text = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
        # Each length is compiled apart, so there are few.
        room = 4 ** int(self.broadcast(np.int32(len(text).bit_length() // 2 + 1)))
        padded = np.full(room, ord(" "), np.uint8)
        if self.leads:
            padded[: len(text)] = text
        outcome = json.loads(self.broadcast(padded).astype(np.uint8).tobytes())
        if "error" in outcome:
            raise Error(outcome["error"])
        return outcome["result"]

    def broadcast(self, arrays: Any) -> Any:
        """The leader's `arrays`. The others pass any of the same shapes."""
        if self.processes == 1:
            return arrays
        received = multihost_utils.broadcast_one_to_all(arrays)
        return jax.tree.map(lambda x, like: np.asarray(x, like.dtype), received, arrays)

    def most(self, *numbers: float) -> list[float]:
        """The largest value of each number on any process, to float32's precision."""
        if self.processes == 1:
            return list(numbers)
        return multihost_utils.process_allgather(np.array(numbers, np.float32)).max(axis=0).tolist()

    def check_same(self, what: Any) -> None:
        """Refuses, on every process, unless all have the same JSON."""
        ours = json.loads(json.dumps(what))
        if self.most(self.lead(lambda: ours) != ours)[0]:
            raise Error(
                "The processes were given different flags. Only --process_index may differ."
            )

    @contextlib.contextmanager
    def in_contact(self) -> Iterator[None]:
        """Turns the failure of a collective into a message."""
        try:
            yield
        except Error:
            raise
        except (RuntimeError, ValueError) as error:
            if self.processes == 1 or not any(
                x in str(error) for x in ("Gloo", "NCCL", "UNAVAILABLE")
            ):
                raise
            raise Error(
                "Lost contact with another process. Start the same command on all of them again, "
                "and the sweep resumes from its last checkpoint."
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
