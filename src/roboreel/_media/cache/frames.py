"""The frame cache as one dataset uses it. No failure in here is ever more than a miss."""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from roboreel._media.cache.ledger import Ledger
from roboreel._media.cache.plan import Demand, log, make_plan
from roboreel._media.cache.shelves import Shelf
from roboreel._media.cache.slots import SlotFile
from roboreel._media.resize import PIXEL_VERSION
from roboreel._model.clip import Clip, PictureFormat
from roboreel._model.threads import checkpoint
from roboreel._storage.cache_home import cache_home, digest
from roboreel._storage.locks import FileLock

Store = Callable[[int, memoryview], None]

_STRIPES = 251
_PATIENCE_SECONDS = 60.0
"""How long to wait for another process's decode before doing it too: it may be suspended."""
_RETRY_SECONDS = 5.0


class BusyError(Exception):
    """Another thread or process is decoding the same group."""


class FrameCache:
    """Thread-safe. It pickles, and takes up its shelves again where it arrives."""

    def __init__(self, shelves: Iterable[tuple[str, str]], demands: Mapping[str, Demand]) -> None:
        """`shelves` are the (dataset, pictures) in use; `demands` are by camera."""
        self._home = cache_home()
        self._shelves = {pair: Shelf.of(self._home, *pair) for pair in shelves}
        self._holds: list[FileLock | None] = []
        self._retry_at = 0.0
        self._has_failed = False
        self.shares = dict.fromkeys(demands, 0.0)
        self._ledger = Ledger(self._home, 0)
        with self._tolerating():
            self._hold()
            plan = make_plan(self._home, self._shelves.values(), demands)
            self.shares, self._ledger = plan.shares, Ledger(self._home, plan.budget)

    def slots(self, clip: Clip, pictures: str, format: PictureFormat) -> SlotFile:
        name = digest(clip.name, pictures, tuple(format), PIXEL_VERSION)
        folder = self._shelves[clip.dataset, pictures].path
        return SlotFile(f"{folder}/{name}", f"{name}:{clip.version}", format.nbytes)

    @contextlib.contextmanager
    def claim(self, slots: SlotFile, group: range, *, wait: bool) -> Iterator[None]:
        """Be the only one on this machine who decodes `group`. Raises `BusyError` unless `wait`."""
        stripe = (zlib.crc32(os.fsencode(slots.path)) + group.start) % _STRIPES
        path, lock = f"{self._home}/locks/{stripe}", None
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with contextlib.suppress(OSError):
            while (lock := FileLock.take(path, create=True)) is None:
                if not wait:
                    raise BusyError
                if time.monotonic() > deadline:
                    break
                checkpoint()
                time.sleep(0.001)
        try:
            yield
        finally:
            if lock is not None:
                lock.release()

    @contextlib.contextmanager
    def storing(self, slots: SlotFile, group: range) -> Iterator[Store | None]:
        """A function that stores frames of `group`, or None if there is no room for them."""
        descriptor, has_room = None, False
        if time.monotonic() >= self._retry_at:
            with self._tolerating():
                descriptor = self._open(slots)
                has_room = self._reserve(slots, descriptor, group)

        def store(frame: int, pixels: memoryview) -> None:
            assert descriptor is not None
            with self._tolerating():
                slots.write(descriptor, frame, pixels)

        try:
            yield store if has_room else None
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _open(self, slots: SlotFile) -> int:
        try:
            return slots.open_for_writing()
        except FileNotFoundError:  # The cache was deleted under us.
            self._hold()
            self._ledger.recount()
            return slots.open_for_writing()

    def _reserve(self, slots: SlotFile, descriptor: int, group: range) -> bool:
        size = slots.vacant_bytes(descriptor, group)
        return not size or self._ledger.spend(size, lambda: slots.allocate(descriptor, group))

    def _hold(self) -> None:
        (self._home / "locks").mkdir(parents=True, exist_ok=True)
        self._holds = [shelf.hold() for shelf in self._shelves.values()]

    @contextlib.contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if not self._has_failed:
                self._has_failed = True
                log.warning(
                    "The frame cache in %s cannot be written (%s), so frames are decoded each "
                    "time. Point ROBOREEL_CACHE_DIR at a disk with room.",
                    self._home.parent,
                    error.strerror,
                )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_holds": [], "_retry_at": 0.0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with self._tolerating():
            self._hold()
