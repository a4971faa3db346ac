"""Runs Python with nothing installed but JAX, what JAX needs, and the readers of an export."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np

PACKAGES = ("jax", "jaxlib", "ml_dtypes", "numpy", "opt_einsum", "scipy")
PACKAGES += ("flatbuffers", "safetensors")
START = """
import importlib.util, sys
sys.path.append(sys.argv[1])
assert not any(map(importlib.util.find_spec, ["emjax", "flax", "examples", "tests"]))
"""
CALLS = """
import jax, numpy as np
from pathlib import Path
for path in Path().glob("*.stablehlo"):
    function = jax.export.deserialize(bytearray(path.read_bytes()))
    given = list(np.load(path.with_suffix(".npz")).values())
    arguments, _ = jax.tree.unflatten(function.in_tree, given)
    np.savez(path.with_suffix(".npz"), *jax.tree.leaves(function.call(*arguments)))
"""


def run_alone(code, folder, scratch):
    """What `code` prints in `folder`. Python's own site-packages are not on its path."""
    (packages := scratch / "packages").mkdir(exist_ok=True)
    for name in PACKAGES:
        home = Path(importlib.util.find_spec(name).origin).parent
        for path in (x for x in (home, home.with_suffix(".libs")) if x.exists()):
            if not (packages / path.name).exists():
                (packages / path.name).symlink_to(path)
    command = [sys.executable, "-I", "-S", "-c", START + code, packages]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def called_alone(calls, scratch):
    """The arrays that each call gives. A call is an exported file's content, and its arrays."""
    (folder := scratch / "calls").mkdir()
    for number, (content, arrays) in enumerate(calls):
        (folder / f"{number}.stablehlo").write_bytes(content)
        np.savez(folder / f"{number}.npz", *arrays)
    run_alone(CALLS, folder, scratch)
    return [list(np.load(folder / f"{number}.npz").values()) for number in range(len(calls))]
