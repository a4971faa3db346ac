"""A group's runs on their devices: the calls that train them, and the state that those pass on."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from emjax.interaction import Language
from emjax.support.trees import take
from emjax.sweep.compilation import Compilation
from emjax.sweep.compiler import Compiler
from emjax.sweep.grid import Sweep
from emjax.sweep.machine import Machine
from emjax.sweep.meshes import by_run, everywhere
from emjax.sweep.plan import Group
from emjax.sweep.run_state import Scores


class Wave(NamedTuple):
    places: list[int]  # Of its runs, in the group.
    compilation: Compilation
    mesh: Mesh


class Devices:
    """A process's devices, with the code and the data that they have."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.compiler = machine, Compiler()
        self._cores = ThreadPoolExecutor(machine.devices, "emjax-core")
        self._data: dict[Any, tuple[Hashable, Any]] = {}

    def close(self) -> None:
        self.compiler.close()
        self._cores.shutdown(wait=False)

    def waves(self, group: Group) -> list[Wave]:
        meshes = self.machine.meshes(group.placement)
        size, next_mesh = group.placement.width * meshes[0].size, itertools.cycle(meshes).__next__
        waves = []
        for kind, alike in itertools.groupby(
            range(len(group.runs)), group.compilations.__getitem__
        ):
            places = list(alike)
            starts = range(0, len(places), size)
            waves += [Wave(places[start : start + size], kind, next_mesh()) for start in starts]
        return waves

    def compile(self, group: Group, phase: int, names: Sequence[str]) -> list[Future[Any]]:
        """Starts on what the group's `phase` needs of these functions, if that has not begun."""
        names = ["stride", *names] if self.machine.takes_strides and "advance" in names else names
        needs = dict.fromkeys((x.compilation.functions[phase], x.mesh) for x in self.waves(group))
        return [
            self.compiler.request(functions, name, group.placement.width, mesh)
            for name in names
            for functions, mesh in needs
        ]

    def upload(self, key: Hashable, data: Any, mesh: Mesh) -> Any:
        """`data` on each device, where it stays until data with another `key` takes its place."""
        for device in mesh.devices:
            if device not in self._data or self._data[device][0] != key:
                self._data.pop(device, None)
                self._data[device] = key, jax.device_put(data, device)  # A CPU reads it in place.

        def joined(*copies: jax.Array) -> jax.Array:
            shape, sharding = copies[0].shape, everywhere(mesh)
            return jax.make_array_from_single_device_arrays(shape, sharding, list(copies))

        return jax.tree.map(joined, *(self._data[device][1] for device in mesh.devices))

    def release(self, key: Hashable) -> None:
        self._data = {device: held for device, held in self._data.items() if held[0] != key}

    def map(self, call: Callable[[int], Any], waves: Sequence[int], at_once: int) -> list[Any]:
        """`call` on each of `waves`. A compiled loop blocks its thread, so each core has one."""
        waiting, results = iter(waves), {}

        def work() -> None:
            for index in waiting:
                results[index] = jax.block_until_ready(call(index))

        for task in wait([self._cores.submit(work) for _ in waves[:at_once]]).done:
            task.result()
        return [results[index] for index in waves]


class RunsOnDevices:
    """A group's runs, in one phase at a time."""

    def __init__(
        self, sweep: Sweep, group: Group, data: tuple[Hashable, Any], devices: Devices
    ) -> None:
        """`data` has the key of the data that the runs share, and that data."""
        self._sweep, self._group, self._devices = sweep, group, devices
        self._waves = devices.waves(group)
        self._at_once = devices.machine.calls_at_once(group.placement)
        self._data = [devices.upload(*data, wave.mesh) for wave in self._waves]
        self._states: list[Any] = [None] * len(self._waves)
        self._latest: dict[int, Scores] = {}  # Of each wave, by its index.
        self._halted: dict[int, Scores] = {}  # The last, where all its runs have ended.

    def begin(self, phase: int, saved: Any = None) -> None:
        """Enters `phase`, or takes it up from a `saved` state."""
        contexts = [
            compilation.context(self._sweep.jobs[run.setting], run.seed, phase)
            for run, compilation in zip(self._group.runs, self._group.compilations, strict=True)
        ]
        self._phase, self._halted = phase, {}
        self._contexts = self._dealt(jax.tree.map(lambda *xs: np.stack(xs), *contexts))
        self._states = self._each("enter") if saved is None else self._dealt(saved)

    def inherit(self, params: Any) -> None:
        """Just after `begin`, replaces some networks with these variables [runs, ...]."""
        each = zip(self._waves, self._contexts, self._states, self._dealt(params), strict=True)
        states = [wave.compilation.functions[self._phase].with_agents(*x) for wave, *x in each]
        self._states = self._dealt(self._joined(states, self._waves))

    def _dealt(self, tree: Any) -> list[Any]:
        """Arrays [runs, ...] as waves on their devices. Copies of its last run fill up a wave."""
        rows = np.arange(self._group.placement.width * self._waves[0].mesh.size)
        return [
            jax.device_put(take(tree, np.take(wave.places, rows, mode="clip")), by_run(wave.mesh))
            for wave in self._waves
        ]

    def _each(self, name: str, *shared: Any, waves: Sequence[int] | None = None) -> list[Any]:
        """Calls the function `name` on every wave, or on those with the indices `waves`."""
        placement, request = self._group.placement, self._devices.compiler.request
        functions = {}
        for index in range(len(self._waves)) if waves is None else waves:
            _, compilation, mesh = self._waves[index]
            made = request(compilation.functions[self._phase], name, placement.width, mesh)
            functions[index] = made.result()

        def call(i: int) -> Any:
            return functions[i](self._contexts[i], self._states[i], self._data[i], *shared)

        return self._devices.map(call, list(functions), self._at_once)

    def _joined(self, results: list[Any], waves: Sequence[Wave]) -> Any:
        """What some `waves` gave, without the copies that fill them, as NumPy arrays."""
        pairs = zip(jax.device_get(results), waves, strict=True)
        real = (take(result, slice(len(wave.places))) for result, wave in pairs)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *real)

    def advance(self, until: int) -> None:
        behind = [index for index in range(len(self._waves)) if index not in self._halted]
        names = ("stride", "advance") if self._devices.machine.takes_strides else ("advance",)
        for name in itertools.cycle(names):
            if not behind:
                return
            found = self._each(name, np.int32(until), waves=behind)
            results = dict(zip(behind, found, strict=True))
            for index, (state, _) in results.items():
                self._states[index] = state
            behind = [index for index, (_, going) in results.items() if np.any(np.asarray(going))]

    def state(self) -> Any:
        """The state of all the runs, as NumPy arrays [runs, ...]."""
        return self._joined(self._states, self._waves)

    def going(self) -> list[int]:
        """The places of the runs that have neither ended their phase early, nor diverged."""
        flags = [(state.done, state.diverged) for state in self._states]
        return np.flatnonzero(~np.any(self._joined(flags, self._waves), axis=0)).tolist()

    def evaluate(self) -> Scores:
        """The evaluation of all the runs, as NumPy arrays [runs]."""
        indices = range(len(self._waves))
        going = [index for index in indices if index not in self._halted]
        new = jax.device_get(self._each("evaluate", waves=going))
        self._latest = self._halted | dict(zip(going, new, strict=True))
        return self._joined([self._latest[index] for index in indices], self._waves)

    def halt_at_goals(self) -> None:
        """Ends the phase of each run that had reached its goal in the last evaluation."""
        for index, found in self._latest.items():
            if (found.arrived & ~found.halted).any():
                done = jax.device_put(found.arrived, by_run(self._waves[index].mesh))
                self._states[index] = self._states[index]._replace(done=done)
            if (found.arrived | found.halted).all():
                self._halted[index] = found

    def languages(self, wanted: np.ndarray | None = None) -> Iterator[tuple[list[int], Language]]:
        """The places of some runs and their languages. All together might not fit in memory.

        With a bool for each run, it leaves out the waves that have none that is `wanted`.
        """
        indices = [i for i, x in enumerate(self._waves) if wanted is None or wanted[x.places].any()]
        for start in range(0, len(indices), self._at_once):
            some = indices[start : start + self._at_once]
            waves, results = [self._waves[i] for i in some], self._each("language", waves=some)
            yield [place for wave in waves for place in wave.places], self._joined(results, waves)
