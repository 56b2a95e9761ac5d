"""Where a job's episodes are worked on: this machine's threads, or a cluster."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import Protocol, TypeVar

from roboreel._core.threads import core_count, map_ahead

T = TypeVar("T")
R = TypeVar("R")


class Executor(Protocol):
    shares_files: bool
    """Whether the caller can read a temporary file that the work wrote."""

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        """The results in order. `work` must pickle, and may be run again for an item."""


class Threads:
    shares_files = True

    def __init__(self, most: int | None = None) -> None:
        self._count = min(core_count(), most or core_count())

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        return map_ahead(work, items, threads=self._count, ahead=self._count + 2, wait=True)


_chosen: ContextVar[Executor | None] = ContextVar("executor", default=None)


@contextlib.contextmanager
def running_on(chosen: Executor | None) -> Iterator[None]:
    """Within this, the jobs that this thread starts use `chosen`, or with None this machine."""
    token = _chosen.set(chosen)
    try:
        yield
    finally:
        _chosen.reset(token)


def executor(most_threads: int | None = None) -> Executor:
    """The chosen one, or else this machine's threads."""
    return _chosen.get() or Threads(most_threads)
