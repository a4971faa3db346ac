"""What emjax assumes of the machine and of its installation."""

import ast
import configparser
import errno
import fcntl
import re
import sys
from importlib import metadata
from pathlib import Path
from unittest.mock import Mock

import pytest

import emjax
from emjax.support import files, host_memory

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"memory.max": "700"}, [700]),
        (
            {
                "cgroup": "0::/slurm/job_7/step_0",
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/memory.max": "300",
                "slurm/job_8/memory.max": "100",
            },
            [300],
        ),
        (
            {
                "cgroup": "5:cpu,cpuacct:/other\n4:memory:/user.slice/a:b.scope",
                "memory/user.slice/a:b.scope/memory.limit_in_bytes": "200",
                "memory/other/memory.limit_in_bytes": "100",
                "memory/memory.limit_in_bytes": "900",
            },
            [200, 900],
        ),
        ({}, []),
    ],
    ids=["container", "slurm", "systemd_version1", "none"],
)
def test_the_limits_of_the_own_control_group_and_those_above_it_count(contents, expected, tmp_path):
    for name, text in contents.items():
        path = tmp_path / ("proc/self" if name == "cgroup" else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert host_memory.cgroup_limits(tmp_path) == expected


def test_a_file_system_without_locks_is_not_called_full(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks")))
    with pytest.raises(emjax.Error, match=r"without locks.*--workdir"):
        files.locked(tmp_path, "--workdir").__enter__()


def test_every_import_is_declared():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lines = (
        config["options"]["install_requires"] + "\n" + config["options.extras_require"]["jaxmarl"]
    )
    declared = {name.lower() for name in re.findall(r"^[\w-]+", lines, re.MULTILINE)}
    declared.add("ipython")  # Only a notebook's own kernel gets as far as importing it.
    own, imported = {"emjax", "experiments", "data_prep"}, set()
    for path in (path for folder in own for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    packages = metadata.packages_distributions()
    assert "jax" in imported
    for name in imported - own - sys.stdlib_module_names:
        assert {x.lower().replace("_", "-") for x in packages.get(name, [name])} & declared, name
