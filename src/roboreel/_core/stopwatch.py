"""The processor time of a batch's stages, over all threads. It runs only for `roboreel bench`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Literal

Stage = Literal["decode", "transform"]

_running: list[list[tuple[Stage, float]]] = []


@contextlib.contextmanager
def stopwatch() -> Iterator[list[tuple[Stage, float]]]:
    """Collects the stage and the seconds of every `timed` block meanwhile."""
    _running.append(laps := list[tuple[Stage, float]]())
    try:
        yield laps
    finally:
        _running.pop()


def timed(stage: Stage) -> contextlib.AbstractContextManager[None]:
    return _lap(stage, _running[-1]) if _running else contextlib.nullcontext()


@contextlib.contextmanager
def _lap(stage: Stage, laps: list[tuple[Stage, float]]) -> Iterator[None]:
    start = time.thread_time()
    yield
    laps.append((stage, time.thread_time() - start))
