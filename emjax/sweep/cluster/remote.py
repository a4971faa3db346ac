"""Trains each group on its own host, and has the leader record them all."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

import jax
from flax import serialization

from emjax.interaction import Language
from emjax.support.errors import Error
from emjax.sweep.cluster.mail import Mail, Status, as_message
from emjax.sweep.engine import Engine
from emjax.sweep.grid import Row, Run
from emjax.sweep.hosts import Hosts
from emjax.sweep.plan import Group
from emjax.sweep.recording import Position, Recorder

RecorderOf = Callable[[Group], Recorder]


def train_on_hosts(
    engine: Engine, groups: Sequence[Group], recorder_of: RecorderOf, hosts: Hosts, mail: Mail
) -> int:
    """Trains the groups, and gives the signal that stopped any process, or 0.

    Only the leader calls `recorder_of`. An error in one process stops all, and is raised in all.
    """
    own = [group for group in groups if group.placement.host == hosts.index]
    mail.on_beat = _News(engine)
    servers: list[Future[None]] = []
    line, failure = _Line(mail, hosts.index, hosts.leader), None
    if hosts.leads:
        threads, by_number = ThreadPoolExecutor(hosts.processes), {x.number: x for x in groups}
        serve = partial(_serve, mail, engine, by_number, recorder_of)
        servers = [threads.submit(serve, i) for i in range(hosts.processes) if i != hosts.index]
        threads.shutdown(wait=False)
    try:
        engine.train(own, recorder_of if hosts.leads else partial(_Remote, line))
    except Exception as error:
        failure = error
    if not hosts.leads:
        line.hang_up()
    while wait(servers, 0.1).not_done:
        try:
            engine.on_wake()
        except Exception as error:
            engine.stopping, failure = True, failure or error
    errors = [server.exception() for server in servers]
    if failure := failure or next(filter(None, errors), None):  # type: ignore[assignment]
        raise failure  # The others hear of it as they wait below.
    return max(hosts.gather(engine.interrupts.pending))


class _News:
    """Passes on the need to stop, and counts the other processes' steps in this one's display."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._elsewhere, self._when = engine, 0, time.monotonic()

    def __call__(self, others: list[Status]) -> Status:
        engine, now = self._engine, time.monotonic()
        if any("gone" in status or status.get("stop") for status in others):
            engine.stopping = True
        if (more := sum(status.get("steps", 0) for status in others) - self._elsewhere) > 0:
            engine.display.count(more, now - self._when if self._elsewhere else None)
            engine.display.show_others()
            self._elsewhere, self._when = self._elsewhere + more, now
        return {"stop": engine.must_stop(), "steps": engine.display.run_steps - self._elsewhere}


def _packed(content: dict[str, Any]) -> bytes:
    return serialization.msgpack_serialize(content, in_place=True)  # A copy would sort the keys.


def _as_arrays(state: Any) -> dict[str, Any]:
    return {str(index): array for index, array in enumerate(jax.tree.leaves(state))}


def _as_state(group: Group, phase: int, arrays: dict[str, Any]) -> Any:
    structure = jax.tree.structure(group.compilations[0].functions[phase].shape)
    return jax.tree.unflatten(structure, arrays.values()) if arrays else None


def _as_fields(language: Language | None) -> dict[str, Any] | None:
    if language is None:
        return None
    lists = {"turns": list(language.turns or ()), "others": list(map(_as_fields, language.others))}
    return language._asdict() | lists


def _as_language(fields: dict[str, Any] | None) -> Language | None:
    if fields is None:
        return None
    others = tuple(map(_as_language, fields["others"]))
    return Language(**fields)._replace(turns=tuple(fields["turns"]) or None, others=others)


class _Line:
    """A process's calls to the leader, one at a time."""

    def __init__(self, mail: Mail, index: int, leader: int) -> None:
        self._mail, self._index, self._leader = mail, index, leader
        self._numbers, self._lock = itertools.count(), threading.Lock()

    def call(self, **request: Any) -> Any:
        with self._lock:
            name = f"{self._index}/{next(self._numbers)}"
            self._mail.post(f"call/{name}", _packed(request))
            answer = serialization.msgpack_restore(
                self._mail.collect(f"answer/{name}", self._leader)
            )
        if "error" in answer:
            raise Error(answer["error"])
        return answer["result"]

    def hang_up(self) -> None:
        self._mail.post(f"call/{self._index}/{next(self._numbers)}", b"")


class _Remote(NamedTuple):
    """The `Recorder` of a group that trains on another host than the leader."""

    line: _Line
    group: Group

    def _call(self, method: str, **arguments: Any) -> Any:
        return self.line.call(group=self.group.number, method=method, **arguments)

    def restore(self) -> tuple[Position, Any]:
        found = self._call("restore")
        start = Position(*found["position"])
        return start, _as_state(self.group, start.phase, found["state"])

    def log_curves(self, rows: list[Row]) -> None:
        self._call("log_curves", rows=rows)

    def save(self, position: Position, state: Any) -> None:
        self._call("save", position=list(position), state=_as_arrays(state))

    def inherited(self) -> Any:
        return self._call("inherited")

    def keep_agents(self, position: Position, state: Any) -> None:
        self._call("keep_agents", position=list(position), state=_as_arrays(state))

    def keep_language(self, run: Run, generation: int | None, language: Language | None) -> Row:
        fields = _as_fields(language)
        return self._call("keep_language", run=list(run), generation=generation, language=fields)

    def measure(self, run: Run, language: Language) -> Row:
        return self._call("measure", run=list(run), language=_as_fields(language))

    def has_reported(self, position: Position) -> bool:
        return bool(self._call("has_reported", position=list(position)))

    def report(self, position: Position, rows: list[Row], has_results: bool) -> None:
        self._call("report", position=list(position), rows=rows, has_results=has_results)


def _serve(
    mail: Mail, engine: Engine, groups: dict[int, Group], recorder_of: RecorderOf, process: int
) -> None:
    """Answers one process's calls until it hangs up, and then raises the first error in them."""
    failure = None
    for number in itertools.count():
        if not (content := mail.collect(f"call/{process}/{number}", process)):
            break
        try:
            request = serialization.msgpack_restore(content)
            group = groups[request.pop("group")]
            task = engine.writer.submit(_answer, group, recorder_of(group), **request)
            answer = _packed({"result": task.result()})
        except Exception as error:
            answer, failure = _packed({"error": as_message(error)}), failure or error
        mail.post(f"answer/{process}/{number}", answer)
    if failure:
        raise failure


def _answer(group: Group, recorder: Recorder, method: str, **given: Any) -> Any:
    """Makes the call that `_Remote` stands for."""
    if method == "restore":
        start, state = recorder.restore()
        return {"position": list(start), "state": _as_arrays(state)}
    if "position" in given:
        given["position"] = Position(*given["position"])
    if "state" in given:
        given["state"] = _as_state(group, given["position"].phase, given["state"])
    if "language" in given:
        given |= {"run": Run(*given["run"]), "language": _as_language(given["language"])}
    return getattr(recorder, method)(**given)
