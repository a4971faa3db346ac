"""Work that sweeps and reports leave out in tests, because other tests see it done."""

import inspect
import os
import threading
from functools import partial

import jax

from emjax.api import draws
from emjax.catalog import BUILT_IN
from emjax.reporting import figures
from emjax.sweep import compilation, compiler

_compile_anew, _trace_anew = compiler.compiled, compilation._most_traced


def take(test, patch):
    """Takes the shortcuts that the marks and the folder of a `test` allow."""
    if not test.get_closest_marker("compiles"):
        patch.setattr(compiler, "compiled", _compiled)
        # A test that patches emjax may change what the same settings compute.
        if "monkeypatch" not in inspect.signature(test.function).parameters:
            patch.setattr(compilation, "_most_traced", _traced)
    if not test.get_closest_marker("figures"):
        patch.setattr(figures, "fix_layout", lambda figure: None)
        patch.setattr(figures, "rendered", lambda figure, suffix: b"blank")
    if test.path.parent.name not in ("tests", "catalog", "episodes"):
        patch.setattr(draws, "check_jobs", lambda jobs, compilations: None)


class _Recent:
    """The values that were asked for last, by their keys."""

    def __init__(self, most):
        self._most, self._values, self._lock = most, {}, threading.Lock()

    def get(self, key, make):
        with self._lock:
            self._values[key] = self._values.pop(key) if key in self._values else make()
            if len(self._values) > self._most:
                del self._values[next(iter(self._values))]
            return self._values[key]


_compilations, _functions = _Recent(20), _Recent(200)


def _traced(job, names):
    """A built-in experiment is not traced again for the settings of a recent sweep."""
    if job.name not in BUILT_IN or job.code.hooks():
        return _trace_anew(job, names)
    fixed = {name: x for name, x in job.settings.by_name.items() if name not in names}
    fixed |= {"init_from": bool(job.inheritance), "init_where": ""}
    key = job.name, *names, *fixed.items(), *job.inputs.digests().values()
    found = _compilations.get(key, partial(_trace_anew, job, names))
    # One that could not trace all the `names` holds some of their values.
    return found if found._job is job or list(found.traced) == names else _trace_anew(job, names)


def _compiled(functions, name, *placement):
    """A function is compiled only if it is called, and if no recent one computes the same."""
    begin, step, scores, language, arrival = functions.every_computation
    computes, depends_on = {
        "enter": ([begin], jax.tree.map(jax.typeof, functions.previous)),
        "advance": ([step], None),
        "evaluate": ([scores, arrival], functions._observed),
        "language": ([language], None),
    }[name]
    shapes = jax.tree.map(jax.typeof, [functions.numbers, functions.shape, functions.data])
    key = name, *computes, str([depends_on, shapes]), *placement, os.environ["XLA_FLAGS"]
    return _functions.get(key, lambda: _CompiledWhenCalled(functions, name, *placement))


class _CompiledWhenCalled:
    def __init__(self, *request):
        self._request, self._compiled, self._lock = request, None, threading.Lock()

    def __call__(self, *arguments):
        with self._lock:
            if self._compiled is None:
                self._compiled, self._request = _compile_anew(*self._request), None
        return self._compiled(*arguments)
