"""Work spread over threads: in order, a bounded distance ahead, and quick to abandon."""

from __future__ import annotations

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from roboreel._core.resources import cpu_quota

T = TypeVar("T")
R = TypeVar("R")

_current = threading.local()


def core_count() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, (cores, cpu_quota())), default=1)


def thread_pool(threads: int, stop: threading.Event) -> ThreadPoolExecutor:
    """Its tasks end at their next `checkpoint` once `stop` is set, or the program ends."""
    return ThreadPoolExecutor(threads, "roboreel", setattr, (_current, "stop", stop))


def map_ahead(
    work: Callable[[T], R],
    items: Iterable[T],
    *,
    threads: int,
    ahead: int | None = None,
    wait: bool = False,
) -> Generator[R, None, None]:
    """Yield `work(item)` for each item, with at most `ahead` results in flight or waiting.

    With no threads the caller does the work. Closing the generator stops the workers at their
    next `checkpoint`; work that writes should `wait` for that.
    """
    if threads == 0:
        yield from map(work, items)
        return
    items = iter(items)
    stop = threading.Event()
    pool = thread_pool(threads, stop)
    try:
        first = itertools.islice(items, ahead or threads + 1)
        pending = deque(pool.submit(work, item) for item in first)
        while pending:
            pending[0].result()
            pending.extend(pool.submit(work, item) for item in itertools.islice(items, 1))
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(wait=wait, cancel_futures=True)


def checkpoint() -> None:
    """Leave a long task if nobody waits for its result any more."""
    stop = getattr(_current, "stop", None)
    if stop is not None and (stop.is_set() or not threading.main_thread().is_alive()):
        raise CancelledError
