"""Trains a process's groups, as many at a time as keep its devices busy."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any

from emjax.support.errors import Error
from emjax.support.terminal import Progress
from emjax.sweep import memory
from emjax.sweep.devices import Devices
from emjax.sweep.display import Display
from emjax.sweep.grid import Sweep
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.loop import Resources, TrainingLoop
from emjax.sweep.machine import Machine
from emjax.sweep.plan import Group
from emjax.sweep.recording import Backlog, Recorder, Saving
from emjax.sweep.traced_phase import FUNCTIONS

# A group's runs wait for one another at each evaluation, so the cores need some more to turn to.
_WAVES_A_CORE = 4
_SMALL_DATA = 2**28  # Groups with larger data than so many bytes train only beside the same data.


class Engine:
    """Use it as a context. Each group's loop has a thread, and the caller's thread starts them.

    Attributes:
        writer: the one thread that stores what the groups give, and measures their languages.
        stopping: once this is set, every group saves and stops, as it does on a signal.
        on_wake: the caller's thread calls this several times a second, while it waits.
    """

    def __init__(
        self,
        sweep: Sweep,
        machine: Machine,
        saving: Saving,
        progress: Progress,
        interrupts: Interrupts,
        languages: bool = True,
        on_wake: Callable[[], None] = lambda: None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        """The writer calls `meanwhile` when it has yet to be given anything to store."""
        self.on_wake, self._meanwhile = on_wake, cache(lambda: self.writer.submit(meanwhile))
        self._sweep, self._machine, self._progress = sweep, machine, progress
        self.interrupts, self.display, self.stopping = interrupts, Display(progress), False
        self.writer = ThreadPoolExecutor(1, "emjax-writer")
        self._threads = ThreadPoolExecutor(_WAVES_A_CORE * machine.devices, "emjax-group")
        self._devices = Devices(machine)
        used = [name for name in FUNCTIONS if languages or name != "language"]
        self._shared = Resources(sweep, self._devices, saving, self.must_stop, self.display, used)
        self._waiting: list[Group] = []
        self._training: dict[Group, Future[None]] = {}
        self._backlogs: dict[Group, Backlog] = {}  # These outlast the training.
        self._keys: dict[int, Hashable] = {}  # Of each group's data, by its number.
        self._data: dict[Hashable, Any] = {}
        self._one_at_a_time = False

    def __enter__(self) -> "Engine":
        self._progress.__enter__()
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        """After an error the other groups still save. A second Ctrl-C does not wait for that."""
        self.stopping = True
        try:
            if kind is not KeyboardInterrupt:
                self._threads.shutdown()
                self.writer.shutdown()
        finally:
            self._devices.close()
            self._threads.shutdown(wait=False)
            self.writer.shutdown(cancel_futures=True)
            self._progress.__exit__()

    def must_stop(self) -> bool:
        return self.stopping or bool(self.interrupts.pending)

    def train(self, groups: Sequence[Group], recorder_of: Callable[[Group], Recorder]) -> None:
        """Returns once all is stored, having trained the groups to their end or had to stop."""
        together: dict[Hashable, list[Group]] = {}  # So that each dataset is loaded once.
        for group in groups:
            key = self._keys[group.number] = self._sweep.jobs[group.runs[0].setting].inputs.key()
            together.setdefault(key, []).append(group)
        self._waiting = [group for alike in together.values() for group in alike]
        try:
            while self._backlogs or (self._waiting and not self.must_stop()):
                while not self.must_stop() and (ready := self._next()):
                    self._start(ready, recorder_of(ready))
                self._compile_ahead()
                last_tasks = (x.last for g, x in self._backlogs.items() if g not in self._training)
                # Python handles a signal only when this thread wakes.
                wait([*self._training.values(), *filter(None, last_tasks)], 0.1, FIRST_COMPLETED)
                self._collect()
                self.on_wake()
        except Exception:
            self.stopping = True
            wait(self._training.values())
            self.writer.submit(lambda: None).result()
            raise

    def _next(self) -> Group | None:
        """The first waiting group that has room to start now."""
        training, held, machine = list(self._training), list(self._backlogs), self._machine
        if not self._waiting or not held:
            return next(iter(self._waiting), None)
        if self._one_at_a_time or len(held) - len(training) > machine.devices:
            return None
        if machine.is_cpu:
            first = self._waiting[0]
            busy = (
                sum(len(self._devices.waves(x)) for x in training)
                >= _WAVES_A_CORE * machine.devices
            )
            return None if busy or not self._fits_beside(first, held) else first
        taken = {chip for group in training for chip in group.placement.chips}
        for group in self._waiting:
            if taken.isdisjoint(group.placement.chips) and self._fits_beside(group, training):
                return group
            taken.update(group.placement.chips)  # No later group may overtake it there.
            if len(taken) == machine.devices:
                break
        return None

    def _fits_beside(self, group: Group, others: list[Group]) -> bool:
        groups = [group, *others]
        data = {
            self._keys[x.number]: memory.size(x.compilations[0].functions[0].data) for x in groups
        }
        if len(data) > 1 and max(data.values()) > _SMALL_DATA:
            return False
        needed = sum(data.values()) + sum(x.bytes - x.footprint.data for x in groups)
        return not self._machine.is_cpu or needed <= self._machine.memory

    def _start(self, group: Group, recorder: Recorder) -> None:
        self._waiting.remove(group)
        # The first data may import TFDS. That replaces Python's `__import__` for a moment, which
        # would break the imports of a thread that was compiling.
        if (key := self._keys[group.number]) not in self._data:
            with self._progress.hidden():
                self._data[key] = self._sweep.jobs[group.runs[0].setting].inputs.read()
        self._devices.compile(group, 0, self._shared.functions)
        self._meanwhile()
        backlog = self._backlogs[group] = Backlog(self.writer)
        loop = TrainingLoop(self._shared, group, (key, self._data[key]), recorder, backlog)
        self._training[group] = self._threads.submit(loop.train)

    def _compile_ahead(self) -> None:
        """The next groups are compiled while these train, once these have their own code."""
        if self._devices.compiler.is_idle() and not self.must_stop():
            # An accelerator may train a group sooner than its host can compile one.
            ahead = max(self._machine.devices, self._devices.compiler.threads)
            for group in self._waiting[: 1 if self._machine.is_cpu else ahead]:
                self._devices.compile(group, 0, self._shared.functions)

    def _collect(self) -> None:
        """Deals with the groups that have ended, and frees what no other group needs."""
        ended = [group for group, future in self._training.items() if future.done()]
        for group in ended:
            self.display.forget(group.number)
            error = self._training.pop(group).exception()
            if isinstance(error, Exception) and memory.ran_out(error):
                error.__traceback__ = None  # It holds the arrays.
                self._backlogs.pop(group).wait()
                self._waiting.insert(0, self._in_less_memory(group))
            elif error:
                raise error
        for group in [x for x in self._backlogs if x not in self._training]:
            if self._backlogs[group].is_empty():
                del self._backlogs[group]
        if ended:
            left = [*self._training, *self._waiting]
            self._devices.compiler.keep({each for x in left for each in x.compilations})
            for key in set(self._data) - {self._keys[group.number] for group in left}:
                del self._data[key]
                self._devices.release(key)

    def _in_less_memory(self, group: Group) -> Group:
        """The group that has run out of memory, as it is to go on from its last checkpoint."""
        crowded = self._machine.is_cpu and not self._one_at_a_time and bool(self._backlogs)
        self._one_at_a_time = self._machine.is_cpu
        if crowded:
            self._progress.say("Ran out of memory. Training one group at a time instead.")
            return group
        if (smaller := self._machine.smaller(group.placement)) is None:
            raise Error(
                f"Ran out of memory while training {group.placement.size} at once. What was "
                "saved is intact. Free some memory, or lower --memory_gb or --vectorize."
            )
        self._progress.say(f"Ran out of memory. Training {smaller.size} at once instead.")
        return dataclasses.replace(group, placement=smaller)
