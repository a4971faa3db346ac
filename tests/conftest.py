import gc
import os
from importlib import metadata

import pytest

# Two devices on any machine, so that sharding is always tested. Commands that tests start inherit
# this, and share a compilation cache that is not the user's.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Every core has tests of its own.
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# To keep a cache within a limit, JAX looks at every entry when it adds one.
os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "-1"
gc.set_threshold(200_000, 10, 100)  # Tracing makes many objects that live long.

# Most of the tests' time would be compilation. With XLA_FLAGS= they compile as users do.
_UNOPTIMISED = " --xla_backend_optimization_level=0"
_QUICK = "--xla_llvm_disable_expensive_passes=true --xla_cpu_parallel_codegen_split_count=1"
if metadata.version("jaxlib").startswith("0.10."):
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK + _UNOPTIMISED)


def pytest_configure(config):
    """Runs of pytest share one compilation cache, which `pytest --cache-clear` empties."""
    os.environ["XDG_CACHE_HOME"] = str(config.cache.mkdir("xdg"))


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no core is left alone with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("manual") is None)
    gc.freeze()  # What has been imported is never garbage.


def pytest_sessionfinish():
    gc.freeze()  # Otherwise pytest would look through all that JAX has cached, five times.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test takes its shortcuts before any fixture, so that a module's sweeps take them too."""
    from tests import shortcuts  # This imports JAX, which must find the variables above.

    with pytest.MonkeyPatch.context() as patch:
        shortcuts.take(item, patch)
        return (yield)


@pytest.fixture(scope="session")
def missing():
    """Skips a test that lacks a system package. CI installs them all, so there it fails."""
    return pytest.fail if os.environ.get("EMJAX_SKIP_NOTHING") else pytest.skip


@pytest.fixture(scope="session")
def opengl(missing):
    from data_prep._render import Renderer
    from emjax import Error

    try:
        Renderer(16)
    except Error as error:
        missing(str(error))


@pytest.fixture
def optimised(monkeypatch):
    """For a test that trains for long: the engine optimises its loops, as it does for users."""
    monkeypatch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"].replace(_UNOPTIMISED, ""))


@pytest.fixture
def unoptimised(monkeypatch):
    """For a command that only has to run, even where the other tests compile as users do."""
    monkeypatch.setenv("XLA_FLAGS", _QUICK + _UNOPTIMISED)
