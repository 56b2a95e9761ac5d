"""A source's columns, read once into memory that worker processes share.

A large table is filled as it is used. Each miss reads a longer run around the rows that it lacks
than the one before, so the first batch comes early and the whole costs little more than one pass.
"""

from __future__ import annotations

import functools
import json
import math
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow

from roboreel._core.arrays import Array, Columns, Ints, run_at, starts_of
from roboreel._core.threads import core_count, map_ahead
from roboreel._sampling.windows import clamp, gather_windows
from roboreel._source.source import Source
from roboreel._storage.shared import SharedArrays, is_spawning

_READ_AT_ONCE = 256 << 20
"""A table of up to this many bytes is read whole, so that its faults show before training."""
_FIRST_REACH, _GROWTH = 256, 8
_LONGEST_RUN = 64 << 20


@functools.cache
def _filling(process: int) -> threading.Lock:
    return threading.Lock()


class Table:
    """Thread-safe. A pickle holds no values: a worker maps them, anyone else reads them again."""

    def __init__(self, source: Source, keys: Sequence[str]) -> None:
        self._source, self._keys, self._maker = source, list(keys), os.getpid()
        positions, rows = source.scan_all(), source.num_frames
        self._starts = starts_of(source.lengths)
        features = {key: source.features[key] for key in keys}
        shapes = {
            key: ((rows, *f.value_shape), f.dtype) if f.is_numeric else ((rows,), "int64")
            for key, f in features.items()
        }
        self._columns = SharedArrays(shapes)
        self._episodes = SharedArrays({"is_read": ((len(positions),), "bool")})

        size = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes.values())
        texts = {key: _TextCoder() for key, feature in features.items() if not feature.is_numeric}
        # Texts are numbered as they are met, which every process must agree on.
        self._later = set(keys) - set(texts) if size > _READ_AT_ONCE else set()
        self._reach = _FIRST_REACH
        self._longest = max(1, rows * _LONGEST_RUN // max(1, size))

        for part, columns in self._read(positions, [k for k in keys if k not in self._later]):
            for key, cells in columns.items():
                self._columns.write(key, int(self._starts[part[0]]), texts[key].encode(cells))
        self._texts = {key: coder.share() for key, coder in texts.items()}

    def take(self, key: str, rows: Ints) -> Any:
        """The values at `rows`, which may have any shape: an array, or nested lists for text."""
        if key in self._later:
            self._fill(run_at(self._starts, rows))
        column = self._columns[key]
        values = column[rows] if column.ndim == 1 else column.take(rows, axis=0)
        return self._decode(key, values.tolist()) if key in self._texts else values

    def take_windows(self, key: str, rows: Ints, window: Ints) -> tuple[Any, Array]:
        """The values around `rows`, held within their episodes, and which of them are padding."""
        positions = self._starts[1:].searchsorted(rows, side="right")
        if key in self._later:
            self._fill(positions)
        column, starts, stops = (
            self._columns[key],
            self._starts[positions],
            self._starts[1:][positions],
        )
        if key in self._texts:
            held, is_pad = clamp(rows - starts, stops - starts, window)
            return self.take(key, starts[:, None] + held), is_pad
        return gather_windows(column, rows, starts, stops, window)

    def _fill(self, positions: Ints) -> None:
        is_read = self._episodes["is_read"]
        if is_read[positions].all():
            return
        with _filling(os.getpid()):
            for part, _ in self._read(self._unread_around(positions), list(self._later)):
                for run in _runs_in(part):
                    self._episodes.write("is_read", run.start, np.ones(len(run), bool))
            pyarrow.default_memory_pool().release_unused()
        if is_read.all():
            self._later = set()

    def _unread_around(self, positions: Ints) -> Sequence[int]:
        """The unread episodes within reach of the unread ones among these."""
        is_read = self._episodes["is_read"]
        if not (missing := positions[~is_read[positions]]).size:
            return []
        areas = self._group_rows // self._reach
        self._reach = min(self._reach * _GROWTH, self._longest)
        return list(np.flatnonzero(np.isin(areas, areas[missing]) & ~is_read).tolist())

    @functools.cached_property
    def _group_rows(self) -> Ints:
        """For each episode, the first row of those that are stored together with it."""
        parts = self._source.read_groups(range(len(self._starts) - 1), size=0)
        return np.repeat(self._starts[[part[0] for part in parts]], list(map(len, parts)))

    def _read(
        self, positions: Sequence[int], keys: list[str]
    ) -> Iterator[tuple[Sequence[int], Columns]]:
        """Store the numbers of these rising episodes, and yield each part with its text."""

        def load(part: Sequence[int]) -> tuple[Sequence[int], Columns]:
            if self._episodes["is_read"][part].all():  # Another process was quicker.
                return part, {}
            columns, runs = self._source.read(part, keys), _runs_in(part)
            cuts = np.cumsum([self._starts[r.stop] - self._starts[r.start] for r in runs])[:-1]
            for key in keys:
                if self._source.features[key].is_numeric:
                    for run, values in zip(runs, np.split(columns.pop(key), cuts), strict=True):
                        self._columns.write(key, int(self._starts[run.start]), values)
            return part, columns

        parts = self._source.read_groups(positions) if keys else []
        # Workers are many already, and each further thread would cost them memory.
        is_threaded = len(parts) > 1 and os.getpid() == self._maker
        return map_ahead(load, parts, threads=min(core_count(), 8) if is_threaded else 0)

    def _decode(self, key: str, codes: list[Any] | int) -> Any:
        if isinstance(codes, list):
            return [self._decode(key, code) for code in codes]
        starts, text = self._texts[key]["starts"], self._texts[key]["text"]
        return json.loads(text[starts[codes] : starts[codes + 1]].tobytes())

    def __reduce_ex__(self, protocol: Any) -> Any:
        if is_spawning():
            return super().__reduce_ex__(protocol)
        return Table, (self._source, self._keys)


def _runs_in(positions: Sequence[int]) -> list[range]:
    stretches = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
    return [range(each[0], each[-1] + 1) for each in stretches if len(each)]


class _TextCoder:
    """Numbers the distinct cells of a string or language column, and stores each once as JSON."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    def encode(self, cells: Array) -> Ints:
        codes = self._codes
        return np.array(
            [codes.setdefault(json.dumps(cell), len(codes)) for cell in cells], np.int64
        )

    def share(self) -> SharedArrays:
        starts = starts_of(np.array([len(text) for text in self._codes], np.int64))
        text = np.frombuffer("".join(self._codes).encode(), np.uint8)
        shared = SharedArrays({"starts": (starts.shape, "int64"), "text": (text.shape, "uint8")})
        shared.write("starts", 0, starts)
        shared.write("text", 0, text)
        return shared
