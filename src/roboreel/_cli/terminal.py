"""Results to stdout, progress and notes to stderr. Text from a dataset never becomes markup."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from roboreel._core.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

_STYLES = {"error": "bold red", "warning": "yellow"}
_PIPED_WIDTH = 10_000


def printable(text: object) -> str:
    """Text with its control characters spelt out, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


@functools.cache
def _console(*, stderr: bool) -> Console:
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str | None = None) -> None:
    _console(stderr=False).print(printable(text), style=style, soft_wrap=True)


def note(text: str, kind: str = "") -> None:
    line = printable(f"{kind}: {text}" if kind else text)
    _console(stderr=True).print(line, style=_STYLES.get(kind, "dim"), soft_wrap=True)


def counted(**counts: int) -> str:
    """Such as "1 episode, 2,400 frames"."""
    return ", ".join(
        f"{count:,} {noun[:-1] if count == 1 else noun}" for noun, count in counts.items()
    )


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()
) -> None:
    from rich.table import Column, Table

    columns = [
        Column(name, justify="right" if name in right else "left", overflow="fold")
        for name in header
    ]
    grid = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        grid.add_row(*map(printable, row))
    _console(stderr=False).print(grid)


def print_json(value: Any, *, sort_keys: bool = False) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    print(json.dumps(_plain(value), indent=2, sort_keys=sort_keys))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def progress(description: str) -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line every ten seconds."""
    if not sys.stderr.isatty():
        yield _Lines(description)
        return
    from rich.progress import Progress as Bars

    with Bars(console=_console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(description, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


class _Lines:
    def __init__(self, description: str) -> None:
        self._description, self._last = description, time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._last > 10:
            self._last = time.monotonic()
            note(f"{self._description}: {done:,} of {total:,}")
