"""What the digest of a user's written code notices, and what it does not."""

import importlib.util
import sys
from unittest import mock

import pytest

from emjax.support.source_code import digest_of_source

PROGRAM = '''
import dataclasses, functools
import flax.linen as nn, jax, numpy as np, optax
import emjax

TABLE = {"a": np.arange(3), "b": [1, {2, 3}]}
OPTIMISER = optax.adam(0.001)
TERM = emjax.terms.EntropyBonus(0.01)
KEY = jax.random.key(4)
Dense = functools.partial(nn.Dense, use_bias=True)

@dataclasses.dataclass(frozen=True)
class Config:
    rate: float = 0.5
    def twice(self):
        return 2 * self.rate

CONFIG = Config(rate=0.75)

class Net(nn.Module):
    depth: int = 5
    @nn.compact
    def __call__(self, x):
        return nn.relu(Dense(7)(x))

@jax.jit
def squash(x, by=8):
    """Words."""
    return x / by

@functools.cache
def recursive(n):
    return recursive(n - 1) if n else 9

class Mine(emjax.OneHot):
    GAIN = 10
    COLOUR = "red"
    @property
    def doubled(self):
        return 11 * self.GAIN
    def terms(self):
        return TABLE, OPTIMISER, TERM, KEY, CONFIG, Net, squash, recursive, self.more()
    def more(self):
        return self.doubled
    def draw(self):
        return self.COLOUR
'''


def digest_of(tmp_path, name, text):
    (path := tmp_path / f"{name}.py").write_text(text)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
    with mock.patch.dict(sys.modules, {name: module}):
        exec(compile(text, str(path), "exec"), vars(module))
        return digest_of_source(module.Mine.terms)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("arange(3)", "arange(4)"), ("{2, 3}", "{2, 4}"), ("adam(0.001)", "adam(0.002)")],
        *[
            ("adam(", "adamw("),
            ("(0.01)", "(0.02)"),
            ("key(4)", "key(5)"),
            ("bias=True", "bias=False"),
        ],
        *[("2 * self", "3 * self"), ("0.75", "0.8"), ("= 5", "= 6"), ("relu", "tanh")],
        *[("by=8", "by=9"), ("x / by", "x * by"), ("else 9", "else 0"), ("= 10", "= 12")],
        ("11 *", "12 *"),
    ],
)
def test_all_that_a_method_reaches_counts(tmp_path, old, new):
    assert PROGRAM.count(old) == 1
    assert digest_of(tmp_path, "a", PROGRAM) != digest_of(tmp_path, "b", PROGRAM.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("Words.", "More words."), ("x / by", "(x   /   by)  # why"), ('"red"', '"blue"')],
        *[("return self.COLOUR", "pass"), ("(x, by", "(x: int, by")],
        ("import emjax\n", "import emjax\n\n\nUNUSED = 1\n"),
    ],
)
def test_nothing_else_does(tmp_path, old, new):
    assert PROGRAM.count(old) == 1
    assert digest_of(tmp_path, "a", PROGRAM) == digest_of(tmp_path, "b", PROGRAM.replace(old, new))


def test_a_function_without_source_counts_by_what_it_was_compiled_to():
    def typed(body, weight):
        exec(f"def f(x): return {body}", names := {"__name__": "prompt", "WEIGHT": weight})
        return digest_of_source(names["f"])

    assert typed("WEIGHT * x", 1) == typed("WEIGHT * x  # why", 1)
    assert len({typed("WEIGHT * x", 1), typed("WEIGHT + x", 1), typed("WEIGHT * x", 2)}) == 3


def test_the_code_of_libraries_has_no_digest():
    assert [digest_of_source(x) for x in (pytest.approx, digest_of_source, len)] == [None] * 3
