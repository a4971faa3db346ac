"""Makes a command of `Settings` classes: their flags, their help, and errors without tracebacks."""

import contextlib
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from emjax.support.errors import Error
from emjax.support.escaping import printable
from emjax.support.settings import Spec, refuse_unknown
from emjax.support.user_file import File

Groups = Mapping[str, Sequence[str]]


def run(
    about: str,
    specs: Mapping[str, Spec],
    action: Callable[..., object],
    operands: str = "",
    groups: Groups | None = None,
) -> None:
    """Calls `action` with the flags that were given, as text, and prints what it returns.

    `operands` names the arguments that are not flags: "FILE" takes one, and "FILE..." several.
    `groups` has the titles in the help, each with its flags. The first also gets all other flags.
    """
    _quieten_orbax()
    with without_tracebacks():
        if {"-h", "--help", "--helpfull", "--helpshort"} & set(sys.argv[1:]):
            print(_help(about, specs, operands, groups or {"": ()}), flush=True)
        else:
            arguments, given = _parse(sys.argv[1:], specs)
            _check_operands(arguments, operands)
            print(printable(str(action(*arguments, **given))), flush=True)


@contextlib.contextmanager
def without_tracebacks() -> Iterator[None]:
    """Ends the process with a message or an exit status on bad input, Ctrl-C or a closed pipe."""
    try:
        yield
    except Error as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _check_operands(arguments: list[str], operands: str) -> None:
    if operands and not arguments:
        raise Error(f"Give a {operands.rstrip('.')}. --help says more.")
    if not operands.endswith("...") and (stray := arguments[bool(operands) :]):
        one = f" Give one {operands}." if operands else ""
        raise Error(f"{stray[0]!r} is not a flag.{one} Write --name=value, with no spaces.")


def _quieten_orbax() -> None:
    """Orbax prints tracebacks for failures that emjax goes on to explain."""
    for library in ("absl", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = hook


def _parse(arguments: list[str], specs: Mapping[str, Spec]) -> tuple[list[str], dict[str, Any]]:
    values = flags.FlagValues()
    values.set_gnu_getopt()  # flags may follow the operands
    for name, spec in specs.items():
        # Every flag is text, so that a switch takes --name, --noname and --name=true,false.
        text: tuple[Any, Any] = flags.ArgumentParser(), flags.ArgumentSerializer()
        switch = isinstance(spec.default, bool)
        flags.DEFINE_flag(flags.Flag(*text, name, None, spec.help, boolean=switch), values)
    try:
        _, *operands = values([sys.argv[0], *_expanded(arguments)])
    except flags.UnrecognizedFlagError as error:
        refuse_unknown([error.flagname], specs)
        raise
    except flags.Error as error:
        raise Error(str(error).removeprefix("ERROR:: ")) from error
    return operands, {name: values[name].value for name in specs if values[name].present}


def _expanded(arguments: Iterable[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """The arguments, with each --flagfile's lines in its place. Files `within` are being read."""
    arguments = iter(arguments)
    for argument in arguments:
        name, has_value, path = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument
            continue
        file = File(path if has_value else next(arguments, ""), flag="--flagfile")
        if (place := file.place.resolve()) in within:
            raise Error(f"--flagfile={file.path} names itself.")
        lines = (line for _, line in file.filled() if not line.startswith(("#", "//")))
        yield from _expanded(lines, (*within, place))


def _help(about: str, specs: Mapping[str, Spec], operands: str, groups: Groups) -> str:
    lines = [textwrap.fill(paragraph, 96) + "\n" for paragraph in about.split("\n\n")]
    if operands:
        lines.append(f"Arguments: {operands} [--flag=value ...]\n")
    flagfile = Spec("", "Read flags from this file, one a line.")
    specs = {**specs, "flagfile": flagfile}
    others = [name for name in specs if not any(name in names for names in groups.values())]
    for title, names in groups.items():
        if shown := [*(name for name in names if name in specs), *others]:
            lines += [f"{title}:"] * bool(title) + [_entry(x, specs[x]) for x in shown] + [""]
        others = []
    return "\n".join(lines).rstrip()


def _entry(name: str, spec: Spec) -> str:
    default = "" if spec.default is False else f"={spec.default}"
    choices = f" One of: {', '.join(spec.choices)}." if spec.choices else ""
    text = textwrap.fill(spec.help + choices, 90, break_on_hyphens=False)
    return f"  --{name}{default}\n{textwrap.indent(text, ' ' * 6)}"
