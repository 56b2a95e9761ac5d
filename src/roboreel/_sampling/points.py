"""A point cloud's share of a batch: other points for every sample and epoch."""

from __future__ import annotations

import zlib
from collections.abc import Iterable

import numpy as np

from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._sampling.batches import Request
from roboreel._sampling.windows import clamp
from roboreel._source.points import DRAWN_FROM, PointReader
from roboreel._source.source import Source
from roboreel._storage.lru import LRUCache


class PointClouds:
    def __init__(self, source: Source, key: str) -> None:
        self._source, self._feature = source, source.features[key]
        self._starts = starts_of(source.lengths)
        self._stamps: LRUCache[Ints] = LRUCache(1 << 22, len)

    def draw(
        self, request: Request, seed: int, window: Ints | None
    ) -> tuple[Array, Array, Array | None]:
        """The points, their pad mask, and which of a window's steps fell outside the episode."""
        positions, outside, seeds = run_at(self._starts, request.indices), None, request.seeds(seed)
        steps = request.indices - self._starts[positions]
        if window is not None:
            steps, outside = clamp(steps, self._source.lengths[positions], window)
        key, shape = self._feature.info[DRAWN_FROM], (*steps.shape, *self._feature.shape)
        points, is_pad = np.empty(shape, np.float32), np.empty(shape[:-1], bool)
        for place, (position, sample) in enumerate(zip(positions.tolist(), seeds, strict=True)):
            reader, episode = self._source.origin(position)
            assert isinstance(reader, PointReader)
            stamps = self._stamps_of(position)[steps[place].ravel()]
            own = [(*sample, zlib.crc32(key.encode()), offset) for offset in range(len(stamps))]
            points[place], is_pad[place] = reader.draw_points(episode, key, stamps, own)
        return points, is_pad, outside

    def _stamps_of(self, position: int) -> Ints:
        return self._stamps.get(position, lambda: self._source.episodes[position].stamps)


def open_clouds(source: Source, keys: Iterable[str]) -> dict[str, PointClouds]:
    """Beside a dataset that stores one draw, a cloud is an ordinary column."""
    drawn = [key for key in keys if DRAWN_FROM in source.features[key].info]
    readers = (source.origin(position)[0] for position in range(len(source.episodes)))
    if not drawn or not all(isinstance(reader, PointReader) for reader in readers):
        return {}
    return {key: PointClouds(source, key) for key in drawn}
