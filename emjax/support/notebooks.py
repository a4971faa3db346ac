"""What a notebook shows. A user's text stays text there."""

import html
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from emjax.support.escaping import as_shown

# This keeps a notebook from taking the text between two $ for mathematics.
_NO_MATHEMATICS = 'class="tex2jax_ignore mathjax_ignore"'
_SECONDS_BETWEEN_UPDATES = 0.5


def as_table(caption: str, headers: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(as_shown(x))}</{tag}>' for x in cells)}</tr>"

    return (
        f"<table {_NO_MATHEMATICS}><caption>{html.escape(caption)}</caption>"
        f"{line('th', headers)}{''.join(line('td', row) for row in rows)}</table>"
    )


class Page(type(Path())):  # type: ignore[misc]
    """The path of a page that needs no other file, which a notebook shows in a frame."""

    def _repr_html_(self) -> str | None:
        if self.suffix != ".html" or not self.is_file():  # Such as its parent.
            return None
        content = html.escape(self.read_text("utf-8"))
        return f'<iframe sandbox srcdoc="{content}" style="width: 100%; height: 40rem"></iframe>'


class Bar:
    """A progress bar that replaces itself in a cell's output. It needs no widgets."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._updated = 0.0

    def show(self, share: float, text: str) -> None:
        if (now := time.monotonic()) - self._updated >= _SECONDS_BETWEEN_UPDATES:
            bar, self._updated = f'<progress value="{share:.4f}"></progress>', now
            content = f"{bar}<pre {_NO_MATHEMATICS}>{html.escape(text)}</pre>"
            self._put({"text/html": content, "text/plain": text})

    def clear(self) -> None:
        if self._handle is not None:
            self._put({"text/html": "", "text/plain": ""})

    def _put(self, content: dict[str, str]) -> None:
        from IPython.display import display  # Every notebook has it.

        if self._handle is None:
            self._handle = display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)
