"""Frames of one size that a shuffle will need soon: a fixed number of slots, used over and over.

One process writes a ring, and its threads and workers read it. The file holds a hash table from a
frame's tag to its slot, and then the slots. Each slot's checksum is seeded with the tag, so one
that is overwritten, torn or damaged is only a miss.
"""

from __future__ import annotations

import contextlib
import os
import struct
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from roboreel._core.arrays import Array, Ints

_CHECKSUM = 8
_ENTRY = struct.Struct("<qq")
"""A tag and its slot."""
_WAYS, _LOAD = 16, 3
"""The entries of a bucket, and how many are taken on average. One in ten million overflows."""
_BUCKET = _WAYS * _ENTRY.size


def first_tag(identity: str) -> int:
    """The tag of a clip's frame 0. Its other frames count on from there."""
    return (xxh3_64_intdigest(identity.encode(errors="backslashreplace")) >> 2) + 1


def ring_size(slots: int, frame_bytes: int) -> int:
    return _buckets(slots) * _BUCKET + slots * (_CHECKSUM + frame_bytes)


def _buckets(slots: int) -> int:
    return slots // _LOAD + 1


class RingReader:
    """Thread-safe, and it pickles. Where `path` does not lead to the ring, it finds no frames."""

    def __init__(self, path: str, slots: int, frame_bytes: int, descriptor: int = -1) -> None:
        self._arguments = path, slots, frame_bytes
        self.buckets, self._frame_bytes = _buckets(slots), frame_bytes
        self.descriptor = descriptor
        with contextlib.suppress(OSError):
            if descriptor < 0:
                self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self.descriptor).atexit = False

    def offset(self, slot: int) -> int:
        return self.buckets * _BUCKET + slot * (_CHECKSUM + self._frame_bytes)

    def read_batch(
        self, first: int, places: Mapping[int, int], out: Array, rows: Sequence[int]
    ) -> Mapping[int, int]:
        """Read each frame to `out[rows[place]]`, and return those that the ring lacks."""
        memory, size = out.data.cast("B"), self._frame_bytes
        return {
            frame: at
            for frame, at in places.items()
            if not self._read(first + frame, memory[rows[at] * size : (rows[at] + 1) * size])
        }

    def _read(self, tag: int, pixels: memoryview) -> bool:
        checksum = bytearray(_CHECKSUM)
        try:
            bucket = os.pread(self.descriptor, _BUCKET, tag % self.buckets * _BUCKET)
            at, name = 0, tag.to_bytes(8, "little")
            while (at := bucket.find(name, at)) >= 0:  # An earlier slot may still be listed.
                slot = _ENTRY.unpack_from(bucket, at)[1]
                os.preadv(self.descriptor, (checksum, pixels), self.offset(slot))
                if checksum == xxh3_64_digest(pixels, tag):
                    return True
                at += _ENTRY.size
        except (OSError, OverflowError, struct.error):
            pass
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return RingReader, self._arguments


class Ring:
    """The writing side. Thread-safe.

    Time is counted in turns: the samples that a pass has served. A slot is kept until the last
    turn that needs its frame, and its frame can be taken up again until the slot is given away.
    """

    def __init__(self, path: str, descriptor: int, slots: int, frame_bytes: int) -> None:
        self.reader = RingReader(path, slots, frame_bytes, descriptor)
        self._table = np.zeros((self.reader.buckets, _WAYS, 2), np.int64)
        self._tags, self._entries = np.zeros((2, slots), np.int64)
        self._last_turns = np.full(slots, -1)
        self._is_written = np.zeros(slots, bool)
        self._lock = threading.Lock()

    def restart(self) -> None:
        """Count turns from 0 again. The frames that were to be needed last are given up last."""
        with self._lock:
            self._last_turns -= self._last_turns.max(initial=0) + 1

    def room(self, now: int) -> int:
        return int(np.count_nonzero(self._last_turns < now))

    def reserve(self, tags: Ints, last_turns: Ints, now: int) -> Ints:
        """Keep a slot for each of these distinct frames. Those that get none have -1."""
        with self._lock:
            found = self._table[tags % len(self._table)]
            slots: Ints = np.where(found[..., 0] == tags[:, None], found[..., 1], -1).max(axis=1)
            known = slots[slots >= 0]
            self._last_turns[known] = np.maximum(self._last_turns[known], last_turns[slots >= 0])
            new = np.flatnonzero(slots < 0)
            for place, slot in zip(new.tolist(), self._free(len(new), now).tolist(), strict=False):
                if self._assign(slot, int(tags[place])):
                    slots[place], self._last_turns[slot] = slot, last_turns[place]
            return slots

    def lacks(self, slot: int, tag: int) -> bool:
        """Whether the slot is this frame's, and still to be written."""
        return slot >= 0 and self._tags[slot] == tag and not self._is_written[slot]

    def write(self, slot: int, tag: int, pixels: memoryview) -> None:
        """Raises `OSError`."""
        if self.lacks(slot, tag):
            descriptor, entry = self.reader.descriptor, int(self._entries[slot])
            os.pwritev(descriptor, (xxh3_64_digest(pixels, tag), pixels), self.reader.offset(slot))
            os.pwrite(descriptor, _ENTRY.pack(tag, slot), entry * _ENTRY.size)
            self._is_written[slot] = self._tags[slot] == tag

    def _free(self, count: int, now: int) -> Ints:
        """Up to `count` free slots, those needed longest ago first.

        Those that this pass is done with go before all others, since a slot's first write takes
        new pages from the system, at several times the cost of a later one.
        """
        free = np.flatnonzero(self._last_turns < now)
        if len(free) <= count:
            return free
        turns = self._last_turns[free]
        ranks = np.where(turns < 0, turns, turns + np.iinfo(np.int64).min)
        return free[ranks.argpartition(count)[:count]]

    def _assign(self, slot: int, tag: int) -> bool:
        if self._tags[slot]:
            self._table[divmod(int(self._entries[slot]), _WAYS)] = self._tags[slot] = 0
        bucket = tag % len(self._table)
        way = int(self._table[bucket, :, 0].argmin())
        if self._table[bucket, way, 0]:
            return False
        self._table[bucket, way] = tag, slot
        self._tags[slot], self._entries[slot] = tag, bucket * _WAYS + way
        self._is_written[slot] = False
        return True
