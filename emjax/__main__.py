"""The `emjax` command: `emjax onehot` is `python -m experiments.onehot`."""

import ast
import runpy
import sys
import types
from pathlib import Path

_EXPERIMENTS = (
    "onehot",
    "fashion",
    "ilm_symbolic",
    "ilm_shapes",
    "ilm_grammar",
    "report",
    "measure",
    "referential",
    "reconstruction",
    "episodes",
    "export",
)
_COMMANDS = {name: f"experiments.{name}" for name in _EXPERIMENTS} | {
    f"prepare_{name}": f"data_prep.{name}" for name in ("fashion", "shapes", "images")
}
_ROOT = Path(__file__).parent.parent


def _usage() -> str:
    lines = ["Usage: emjax COMMAND [--flag=value ...]", "", "Commands:"]
    for name, module in _COMMANDS.items():
        source = _ROOT.joinpath(*module.split(".")).with_suffix(".py").read_text("utf-8")
        lines.append(f"  {name:17}{(ast.get_docstring(ast.parse(source)) or '').splitlines()[0]}")
    return "\n".join([*lines, "", "emjax COMMAND --help lists a command's flags."])


def main() -> None:
    command, *flags = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help", "help"):
        print(_usage())
        return
    if command not in _COMMANDS:
        print(f"Error: {command} is not a command.\n\n{_usage()}", file=sys.stderr)
        sys.exit(2)
    # Many researchers have an `experiments` or `data_prep` package of their own, hiding ours.
    package = types.ModuleType(_COMMANDS[command].split(".")[0])
    package.__path__ = [str(_ROOT / package.__name__)]
    sys.modules[package.__name__] = package
    sys.argv = [f"emjax {command}", *flags]
    runpy.run_module(_COMMANDS[command], run_name="__main__")


if __name__ == "__main__":
    main()
