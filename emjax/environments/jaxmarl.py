"""JaxMARL's environments by name, and the rules that they keep to but do not state.

That package is optional. The rules are those of its version 0.2.0.
"""

import ast
import contextlib
import difflib
import functools
import inspect
import io
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax

from emjax.support.errors import Error

# The steps of the longest episode, by the name of a class. The first three look at their clock
# before they advance it. In Hanabi, a card is played or discarded until one round after the deck
# has run out, and each may pay for a hint.
_LENGTHS: dict[str, Callable[[Any], int]] = {
    **dict.fromkeys(("SimpleMPE", "SMAX", "EnemySMAX"), lambda x: x.max_steps + 1),
    "CoinGame": lambda x: x.num_inner_steps * x.num_outer_steps,
    "HanabiEnv": lambda x: 2 * (x.deck_size - x.num_agents * (x.hand_size - 1)) + x.max_info_tokens,
}
_PAYING_THE_FALLEN = {"SMAX", "EnemySMAX"}  # So a unit can give its life for its team.


def _classes_of(environment: Any) -> list[str]:
    return [x.__name__ for x in type(environment).__mro__ if x.__module__.startswith("jaxmarl.")]


def most_steps(environment: Any) -> int | None:
    """For those of JaxMARL's environments whose `max_steps` is missing, or is not that."""
    known = [name for name in _classes_of(environment) if name in _LENGTHS]
    return int(_LENGTHS[known[0]](environment)) if known else None


def pays_the_fallen(environment: Any) -> bool:
    return bool(_PAYING_THE_FALLEN.intersection(_classes_of(environment)))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """JaxMARL prints as it loads, and leaves a notebook's streams replaced with the process's."""
    with (
        mock.patch.object(sys, "__stdout__", io.StringIO()) as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(sys.stderr),
    ):
        yield


@functools.cache
def make(
    name: str, built_in: tuple[str, ...] = (), options: tuple[tuple[str, str], ...] = ()
) -> Any:
    """`built_in` has the names of emjax's own, for a message. `options` are names and texts."""
    ours = f"--environment={name} is none of {', '.join(built_in)}"
    # An environment's arrays must not belong to any one trace.
    with _quietly(), jax.ensure_compile_time_eval():
        try:
            import jaxmarl
        except ImportError:
            raise Error(
                f"{ours}. For JaxMARL's, install it: pip install 'emjax[jaxmarl]'. That may change "
                "JAX's version, so name any accelerator's extra too, as in 'emjax[jaxmarl,tpu]'."
            ) from None
        if name not in jaxmarl.registered_envs:
            close = difflib.get_close_matches(name, [*built_in, *jaxmarl.registered_envs], n=1)
            raise Error(
                f"{ours}, nor one of JaxMARL's." + "".join(f" Did you mean {x}?" for x in close)
            )
        try:
            environment = jaxmarl.make(name, **{x: _literal(text) for x, text in options})
        except Exception as error:  # An environment can fail on an option in almost any way.
            raise Error(f"JaxMARL's {name} {_cause(error, bool(options))}") from None
    _check_read(environment, name, [option for option, _ in options])
    return environment


def _cause(error: Exception, has_options: bool) -> str:
    if isinstance(error, ImportError) or (isinstance(error, ValueError) and not has_options):
        return f"needs another package: {error}"
    if has_options:
        return f"cannot be made with these --environment_options: {error!r}"
    return (
        f"needs arguments: {error}. Give them in --environment_options, or to jaxmarl.make in your "
        "own make_environment()."
    )


def _check_read(environment: Any, name: str, options: list[str]) -> None:
    """Many environments take any keyword, and drop in silence one that they do not know."""
    kinds = [x for x in type(environment).__mro__ if x.__module__.startswith("jaxmarl.")]
    wrapped = getattr(environment, "_env", None)  # A wrapper passes its options on.
    kinds += type(wrapped).__mro__[:-1] if wrapped else ()
    makers = (vars(kind)["__init__"] for kind in kinds if "__init__" in vars(kind))
    words = {word for x in makers for word in re.findall(r"\w+", inspect.getsource(x))}
    for option in options:
        if option not in words:
            raise Error(f"--environment_options names {option}, which JaxMARL's {name} lacks.")


def _literal(text: str) -> Any:
    """A number, a bool or the like, as Python writes it. Any other word is a string."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
