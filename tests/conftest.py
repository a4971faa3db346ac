import gc
import importlib
import os
import shutil
import tempfile
from importlib import metadata

import pytest

# Two devices on any machine, so that sharding is always tested. Commands that tests start inherit
# this, and share a compilation cache that is not the user's.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
gc.set_threshold(100_000)  # tracing makes many objects that live long

# Most of the tests' time would be compilation. With XLA_FLAGS= they compile as users do.
_AS_USERS_DO = "XLA_FLAGS" in os.environ and "EMJAX_QUICK_TESTS" not in os.environ
_QUICK = "--xla_llvm_disable_expensive_passes=true"
if metadata.version("jaxlib").startswith("0.10."):
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
_UNOPTIMISED = f"{_QUICK} --xla_backend_optimization_level=0"


def pytest_configure(config):
    if not _AS_USERS_DO:
        # XLA reads its flags once. So a test's own `jit` is not optimised, and the engine, which
        # reads them whenever it compiles, still optimises its training loops.
        os.environ.update(XLA_FLAGS=_UNOPTIMISED, EMJAX_QUICK_TESTS="1")
        importlib.import_module("jax").devices()
        os.environ["XLA_FLAGS"] = _QUICK
    if not hasattr(config, "workerinput"):
        cache = os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="emjax-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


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
def unoptimised(monkeypatch):
    """For a test that takes only a few steps, whose time is then nearly all compilation."""
    if not _AS_USERS_DO:
        monkeypatch.setenv("XLA_FLAGS", _UNOPTIMISED)
