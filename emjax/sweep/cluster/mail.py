"""Messages between processes, through the key-value store of JAX's coordinator.

They never pass through a device, so no process has to wait for another in order to train.
"""

import contextlib
import itertools
import json
import threading
import time
from collections.abc import Callable
from typing import Any

import jax
from jax._src.distributed import global_state  # JAX has no public name for its store.

from emjax.support.errors import Error

SILENT_SECONDS = 20
"""A process that has been silent for so long is taken for dead."""

_BEAT_SECONDS = 0.5
_PIECE_BYTES = 2**21
_LOST = (
    "Lost contact with another process. Start the same command on all of them again, and the sweep "
    "resumes from its last checkpoint."
)
_sweeps = itertools.count()  # Every process begins the same sweeps in the same order.

Status = dict[str, Any]


class Mail:
    """This process's end. Until it is closed, a thread tells the others that it is alive.

    Attributes:
        on_beat: that thread calls this with the status of each other process, and posts what it
            gives as the status of this one. A process that has gone has the reason under "gone".
    """

    def __init__(self) -> None:
        self._store: Any = global_state.client
        self._prefix, self._index = f"emjax/{next(_sweeps)}", jax.process_index()
        self.on_beat: Callable[[list[Status]], Status] = lambda others: {}
        self._others: dict[int, Status] = {}
        self._heard: dict[int, tuple[int, float]] = {}  # The last beat of each, and when it came.
        self._closed = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="emjax-mail", daemon=True)
        self._heart.start()

    def close(self, reason: str) -> None:
        """A process that waits for this one then gets an `Error` with this `reason`."""
        self._closed.set()
        self._heart.join()
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            self._publish({"gone": reason})

    def _publish(self, status: Status) -> None:
        key = f"{self._prefix}/status/{self._index}"
        self._store.key_value_set(key, json.dumps(status), allow_overwrite=True)

    def _beat(self) -> None:
        # If the coordinator has died, JAX ends this process itself.
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            for beat in itertools.count():
                self._publish(self.on_beat(list(self._others.values())) | {"beat": beat})
                for key, text in self._store.key_value_dir_get(f"{self._prefix}/status/"):
                    if (process := int(key.rsplit("/", 1)[1])) != self._index:
                        self._note(process, json.loads(text))
                if self._closed.wait(_BEAT_SECONDS):
                    return

    def _note(self, process: int, status: Status) -> None:
        beat, now = status.get("beat", -1), time.monotonic()
        if process not in self._heard or self._heard[process][0] != beat:
            self._heard[process] = beat, now
        silent = now - self._heard[process][1] > SILENT_SECONDS
        self._others[process] = {"gone": _LOST} | status if silent else status

    def post(self, name: str, content: bytes) -> None:
        """Leaves `content` under a `name` that is used once."""
        starts, key = range(0, len(content), _PIECE_BYTES), f"{self._prefix}/mail/{name}"
        try:
            for number, start in enumerate(starts):
                piece = content[start : start + _PIECE_BYTES]
                self._store.key_value_set_bytes(f"{key}/{number}", piece)
            self._store.key_value_set_bytes(f"{key}/pieces", str(len(starts)).encode())
        except jax.errors.JaxRuntimeError as error:
            raise Error(_LOST) from error

    def collect(self, name: str, sender: int, keep: bool = False) -> bytes:
        """Waits for what `sender` posts under `name`. With `keep`, others can collect it too."""
        key = f"{self._prefix}/mail/{name}"
        pieces = int(self._get(f"{key}/pieces", sender))
        content = b"".join(self._get(f"{key}/{number}", sender) for number in range(pieces))
        if not keep:
            self._store.key_value_delete(key)
        return content

    def _get(self, key: str, sender: int) -> bytes:
        while True:
            gone = self._others.get(sender, {}).get("gone")  # It may have posted before it went.
            try:
                return self._store.blocking_key_value_get_bytes(key, 1000)
            except jax.errors.JaxRuntimeError as error:
                if gone or self._closed.is_set() or "DEADLINE_EXCEEDED" not in str(error):
                    raise Error(gone or _LOST) from error


def as_message(error: BaseException) -> str:
    """What the other processes say of an error in this one."""
    if isinstance(error, Error):
        return str(error)
    return f"Process {jax.process_index()} failed with {error!r}. Its own output says more."
