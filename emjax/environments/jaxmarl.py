"""JaxMARL's environments, by name. That package is optional."""

import contextlib
import difflib
import functools
import io
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax

from emjax.errors import Error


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
def make(name: str, built_in: tuple[str, ...]) -> Any:
    """`built_in` has the names of emjax's own, for a message."""
    ours = f"--environment={name} is none of {', '.join(built_in)}"
    # An environment's arrays must not belong to any one trace.
    with _quietly(), jax.ensure_compile_time_eval():
        try:
            import jaxmarl
        except ImportError:
            raise Error(
                f"{ours}. For JaxMARL's, install it: pip install 'emjax[jaxmarl]'."
            ) from None
        if name not in jaxmarl.registered_envs:
            close = difflib.get_close_matches(name, [*built_in, *jaxmarl.registered_envs], n=1)
            raise Error(
                f"{ours}, nor one of JaxMARL's." + "".join(f" Did you mean {x}?" for x in close)
            )
        try:
            return jaxmarl.make(name)
        except ImportError as error:
            raise Error(f"JaxMARL's {name} needs another package: {error}") from None
