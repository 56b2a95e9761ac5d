"""The room that a shuffle's window takes: a ring for each size of frame, in memory or on disk."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections import Counter
from collections.abc import Sequence

from rich import filesize

from roboreel._core.resources import memory_limit
from roboreel._media.cache.plan import Room
from roboreel._media.cache.ring import Ring, RingReader, ring_size
from roboreel._media.cache.ring_files import ring_in_memory, ring_on_disk
from roboreel._sampling.caching import CachePlan, CameraSet
from roboreel._source.camera import Camera

ROLLING_WINDOW = 16_384
_SMALL = 256 << 20
"""The bytes up to which rings lie in memory although there is a cache."""
_OVERHEAD = 1 << 16
"""What the disk takes for a ring beside its bytes."""

_on_disk: weakref.WeakSet[WindowStore] = weakref.WeakSet()


class WindowSize:
    """How much a window of some cameras takes. Room is counted in samples.

    Args:
        lag: The samples that may be on their way to the caller, whose frames must stay.
        ranks: How many loaders of this machine share its memory and cache.
    """

    def __init__(self, sets: Sequence[CameraSet], lag: int, ranks: int) -> None:
        self.cameras = list({camera: None for each in sets for camera in each.cameras.values()})
        self.lag, self.ranks, self.plan = lag, ranks, CachePlan(sets)
        self._frames = Counter[int]()
        for camera in self.cameras:
            self._frames[camera.format.nbytes] += camera.source.num_frames
        self._per_sample: dict[int, float] = {}
        for each in sets:
            # The samples of a thinned dataset share fewer frames of their histories.
            frames = max(1, min(each.history, 1 / each.repeats)) if each.repeats else 0
            for size, count in Counter(c.format.nbytes for c in each.cameras.values()).items():
                self._per_sample[size] = max(self._per_sample.get(size, 0), count * frames)
        self._group = round(2 * max((camera.decode_cost for camera in self.cameras), default=0))

    def least(self, window: int) -> int:
        """A window, the block that is opening, and the samples on their way."""
        return window + window // 8 + self._group + self.lag

    def slots(self, samples: int) -> dict[int, int]:
        """By the bytes of a frame."""
        return {
            size: min(self._frames[size], int(samples * count))
            for size, count in self._per_sample.items()
        }

    def bytes(self, samples: int) -> int:
        return sum(ring_size(n, size) + _OVERHEAD for size, n in self.slots(samples).items())

    def fitting(self, room: int, most: int) -> int:
        """The samples, up to `most`, that fit in `room` bytes."""
        low, high = 0, most
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.bytes(middle) <= room else (low, middle - 1)
        return low

    def window_in(self, samples: int) -> int:
        """A round window whose `least` is within `samples`, or 0."""
        window = max(0, (samples - self._group - self.lag) * 8 // 9)
        return window - window % (1 << max(0, window.bit_length() - 4))

    def disk_room(self, room: Room) -> int:
        return min(room.free // self.ranks, room.free - room.rings)

    def advised(self, room: Room) -> int:
        """The largest window, up to the default, that a rolling shuffle has room for."""
        least = self.least(ROLLING_WINDOW)
        samples = self.fitting(max(_SMALL, self.disk_room(room)), least)
        return ROLLING_WINDOW if samples == least else self.window_in(samples)


class WindowStore:
    """The rings of one loader or sampler. Its cameras read from them for as long as it lives.

    Attributes:
        samples: How many the rings have room for.
        is_short: Whether that is too few, so that frames must be decoded more than once.
        is_reported: Whether the user was told so.
    """

    def __init__(self, size: WindowSize, window: int, *, may_fill_memory: bool) -> None:
        self.size, self.window, self.process = size, window, os.getpid()
        self.is_reported = False
        least, plan = size.least(window), size.plan
        self._rivals = [weakref.ref(each) for each in _on_disk if each.size.plan.home == plan.home]
        ample = least + window // 2  # So that decoding can run ahead, also into the next epoch.
        room = plan.make(is_urgent=True)
        is_cached = all(camera.share == 1 for camera in size.cameras)
        memory = _SMALL
        if may_fill_memory or plan.home is None:
            memory = max(_SMALL, memory_limit() // 4 // size.ranks)
        self.samples = size.fitting(memory, ample)
        self.rings: dict[int, Ring] = {}
        if not is_cached and plan.home is not None and size.bytes(least) > _SMALL:
            room = plan.find_room(plan.need + size.ranks * size.bytes(ample), is_urgent=True)
            on_disk = size.fitting(size.disk_room(room), ample)
            if on_disk >= min(least, self.samples + 1) and self._take_disk(room, on_disk):
                self.samples = on_disk
                _on_disk.add(self)
        slots = size.slots(self.samples)
        self.rings = self.rings or {each: ring_in_memory(n, each) for each, n in slots.items()}
        self.is_short = not is_cached and size.bytes(self.samples) < size.bytes(least)
        readers = {camera: self.rings[camera.format.nbytes].reader for camera in size.cameras}
        for camera, reader in readers.items():
            camera.rings = (*camera.rings, reader)
        weakref.finalize(self, _detach, readers).atexit = False

    @property
    def has_rivals(self) -> bool:
        """Whether other windows of this process were in the cache when this one was made."""
        return bool(self._rivals)

    @property
    def may_grow(self) -> bool:
        """Whether one of those has since left room that this one lacks."""
        return self.is_short and any(rival() is None for rival in self._rivals)

    def shortage(self) -> str:
        size = self.size
        need, room = (size.bytes(each) for each in (size.least(self.window), self.samples))
        return (
            f"A window of {self.window:,} samples needs {filesize.decimal(need)} on each rank, but"
            f" there is room for {filesize.decimal(room)}, so frames are decoded several times an"
            " epoch."
        )

    def _take_disk(self, room: Room, samples: int) -> bool:
        """Rings for all of this machine's ranks come first, and lasting frames get the rest."""
        plan, own = self.size.plan, self.size.bytes(samples)
        assert plan.home is not None
        plan.apply(room, room.free - max(self.size.ranks * own, room.rings + own))
        rings, slots = {}, self.size.slots(samples)
        with contextlib.suppress(OSError):
            for each, count in slots.items():
                if ring := ring_on_disk(plan.home, room.budget, count, each, plan.spare_files()):
                    rings[each] = ring
        if len(rings) == len(slots):
            self.rings = rings
        else:
            plan.apply(room, room.free - room.rings)
        return bool(self.rings)


def _detach(readers: dict[Camera, RingReader]) -> None:
    for camera, reader in readers.items():
        camera.rings = tuple(each for each in camera.rings if each is not reader)
