"""The frame cache as one dataset uses it. No failure in here is ever more than a miss."""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from roboreel._core.arrays import Array
from roboreel._core.clip import Clip
from roboreel._core.threads import checkpoint
from roboreel._media.cache.entries import CacheEntry
from roboreel._media.cache.holds import Hold
from roboreel._media.cache.origins import note_origin
from roboreel._media.cache.plan import Room, log
from roboreel._media.cache.slots import PackedSlotFile, SlotFile
from roboreel._media.cache.usage import DiskUsage
from roboreel._media.resize import PIXEL_VERSION
from roboreel._media.resizing_decoder import ResizingDecoder
from roboreel._storage.cache_home import cache_home, digest
from roboreel._storage.claims import STRIPES, BusyError, claimed

__all__ = ["BusyError", "FrameCache"]

_RETRY_SECONDS = 5.0
_STILLS_AT_ONCE = 8
"""Each may have a file of its own, which is open meanwhile."""


class FrameCache:
    """Thread-safe. It pickles, and takes up its entries again where it arrives."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        """`entries` are the (dataset, images) in use. Nothing is stored until it has `room`."""
        self.home, self.room, self.has_failed = cache_home(), Room(), False
        self._entries = {pair: CacheEntry.of(self.home, *pair) for pair in entries}
        self._holds: list[Hold] = []
        self._retry_at = 0.0
        with self.tolerating():
            self._hold()

    @property
    def entries(self) -> Iterable[CacheEntry]:
        return self._entries.values()

    @property
    def _usage(self) -> DiskUsage:
        return DiskUsage(self.home, self.room.budget)

    def slots(self, clip: Clip, decoder: ResizingDecoder, *, is_packed: bool) -> SlotFile:
        name = digest(clip.name, decoder.name, tuple(decoder.format), PIXEL_VERSION)
        folder = self._entries[clip.dataset, decoder.name].path
        if not is_packed:
            identity = f"{name}:{clip.version}"
            return SlotFile(f"{folder}/{name}", clip.name, identity, decoder.format.nbytes)
        own = digest(name, "yuv")
        return PackedSlotFile(
            f"{folder}/{own}", clip.name, f"{own}:{clip.version}", decoder, f"{folder}/{name}"
        )

    def fill(
        self,
        slots: SlotFile,
        group: range,
        targets: dict[int, Array],
        images: Iterator[tuple[int, Array]],
        *,
        wait: bool,
    ) -> bool:
        """Store a group's `images`, as the only one on this machine, and say whether it did.

        Targets that `images` fill, or that someone else has stored meanwhile, are removed. If
        there is no room, nothing is decoded. Raises `BusyError` unless it may `wait`.
        """
        if time.monotonic() < self._retry_at:
            return False
        stripe = (zlib.crc32(os.fsencode(slots.path)) + group.start) % STRIPES
        with claimed(f"{self.home}/locks/{stripe}", wait=wait):
            return self._store(slots, group, targets, images)

    def _store(
        self,
        slots: SlotFile,
        group: range,
        targets: dict[int, Array],
        images: Iterator[tuple[int, Array]],
    ) -> bool:
        descriptor = None
        try:
            descriptor = self._open(slots)
            vacant = slots.vacant(descriptor, group)
            for frame in targets.keys() - vacant:
                if not slots.read(descriptor, [(frame, targets[frame].data.cast("B"))]):
                    del targets[frame]
            if not targets or not self._reserve(slots, descriptor, group, len(vacant)):
                return False
            for frame, image in images:
                checkpoint()
                targets.pop(frame, None)
                slots.write(descriptor, frame, image.data.cast("B"))
            if slots.replaces is not None and os.path.exists(slots.replaces):
                self._usage.delete(Path(slots.replaces))
        except OSError as error:
            self._note_failure(error)
            return False
        finally:
            if descriptor is not None:
                os.close(descriptor)
        return True

    def store_stills(self, stills: Sequence[tuple[SlotFile, int, Array]]) -> None:
        """Store images that are groups by themselves, each given with its file and frame number.

        A lock would cost more than now and then decoding one twice, so none is taken.
        """
        with self.tolerating():
            for start in range(0, len(stills), _STILLS_AT_ONCE):
                if time.monotonic() >= self._retry_at:
                    self._store_stills(stills[start : start + _STILLS_AT_ONCE])

    def _store_stills(self, stills: Sequence[tuple[SlotFile, int, Array]]) -> None:
        descriptors: dict[SlotFile, int] = {}

        def allocate() -> None:
            for slots, frame, _ in stills:
                slots.allocate(descriptors[slots], range(frame, frame + 1))

        try:
            for slots in {slots for slots, _, _ in stills}:
                descriptors[slots] = self._open(slots)
            new = [slots for slots, each in descriptors.items() if not os.fstat(each).st_size]
            size = sum(slots.size_of(1) for slots, _, _ in stills)
            if self._usage.spend(size, allocate, pieces=len(stills)):
                for slots in new:
                    note_origin(slots.path, slots.clip_name)
                for slots, frame, image in stills:
                    slots.write(descriptors[slots], frame, image.data.cast("B"))
        finally:
            for descriptor in descriptors.values():
                os.close(descriptor)

    def _open(self, slots: SlotFile) -> int:
        try:
            return slots.open_for_writing()
        except FileNotFoundError:  # The cache was deleted under us.
            self._hold()
            self._usage.recount()
            return slots.open_for_writing()

    def _reserve(self, slots: SlotFile, descriptor: int, group: range, count: int) -> bool:
        size = slots.size_of(count)
        is_new = not os.fstat(descriptor).st_size
        if size and not self._usage.spend(size, lambda: slots.allocate(descriptor, group)):
            return False
        if is_new:
            note_origin(slots.path, slots.clip_name)
        return True

    def _hold(self) -> None:
        (self.home / "locks").mkdir(parents=True, exist_ok=True)
        self._holds = [entry.hold() for entry in self._entries.values()]

    @contextlib.contextmanager
    def tolerating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note_failure(error)

    def _note_failure(self, error: OSError) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        if not self.has_failed:
            self.has_failed = True
            log.warning(
                "The frame cache in %s cannot be written (%s), so frames are decoded each time."
                " Point ROBOREEL_CACHE_DIR at a disk with room.",
                self.home.parent,
                error.strerror,
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_holds": [], "_retry_at": 0.0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with self.tolerating():
            self._hold()
