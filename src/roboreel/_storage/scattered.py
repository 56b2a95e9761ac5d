"""Reads that jump about, whose neighbouring bytes will not be needed for a long time.

A store that is asked for large pieces sends those neighbours too. That pays while the disk keeps
them. Once it cannot, such a read asks for its own blocks alone, in as few requests as it can.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar

from roboreel._storage.files import File
from roboreel._storage.records import records_room

_is_scattered = ContextVar("is_scattered", default=False)


@contextlib.contextmanager
def scattered_reads(is_on: bool = True) -> Iterator[None]:
    """Say whether this thread's reads are of that kind."""
    token = _is_scattered.set(is_on)
    try:
        yield
    finally:
        _is_scattered.reset(token)


class Runs:
    """The runs of blocks that scattered reads asked for last. Thread-safe."""

    def __init__(self) -> None:
        self._stored: dict[str, int] = {}
        self._all_fit = True
        self._recent: deque[tuple[File, range]] = deque(maxlen=1024)

    def add_store(self, label: str, size: int) -> None:
        """The datasets of a mixture share the disk, so all that were opened count together."""
        self._stored[label] = size
        self._all_fit = sum(self._stored.copy().values()) <= records_room()

    def note(self, file: File, blocks: range) -> None:
        if self._all_fit or not blocks or not _is_scattered.get():
            return
        if (run := self.around(file, blocks[0])) is None or blocks[-1] not in run:
            self._recent.appendleft((file, blocks))

    def around(self, file: File, block: int) -> range | None:
        """The newest run that has this block."""
        runs = (run for each, run in self._recent.copy() if block in run and each == file)
        return next(runs, None)
