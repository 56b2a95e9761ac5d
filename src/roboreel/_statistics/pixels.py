"""Statistics of images, by channel, in LeRobot's shape and scale."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image

from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._core.executor import executor
from roboreel._source.camera import Camera
from roboreel._statistics.summary import QUANTILES, Statistics, Summary, interpolate, quantile_name

_DEPTH_STRIDE = 4
_FRAMES_AT_ONCE = 16


class PixelSummary:
    """Colour is counted exactly, in a histogram, and scaled to 0..1. Depth keeps its unit."""

    def __init__(self) -> None:
        self._frames = 0
        self._histogram = np.zeros((3, 256), np.int64)
        self._others: Summary | None = None

    def add(self, image: Array) -> None:
        """One image, [height, width, channels]."""
        self._frames += 1
        if image.dtype == np.uint8 and image.shape[2] == 3:
            # Interleaving a decoder's planes would take several times as long as counting them.
            parts = [image] if image.flags.c_contiguous else list(image.transpose(2, 0, 1))
            counts = [Image.fromarray(part).histogram() for part in parts]
            self._histogram += np.reshape(counts, (3, 256))
        else:
            self._others = self._others or Summary(image.shape[2:], 64 << 20)
            self._others.add(
                image[::_DEPTH_STRIDE, ::_DEPTH_STRIDE].reshape(-1, image.shape[2]).copy()
            )

    def merge(self, other: PixelSummary) -> bool:
        """Take in another's images. False for depth, whose values are not kept."""
        self._frames += other._frames
        self._histogram += other._histogram
        return other._others is None

    def result(self, quantiles: Sequence[float] = QUANTILES) -> Statistics:
        """Each [channels, 1, 1]; `count` is the number of images."""
        found = self._others.result(quantiles) if self._others else self._colour(quantiles)
        shaped = {name: value.reshape(-1, 1, 1) for name, value in found.items()}
        return shaped | {"count": np.array([self._frames])}

    def _colour(self, quantiles: Sequence[float]) -> Statistics:
        levels, below = np.arange(256), self._histogram.cumsum(axis=1)
        total = below[0, -1]
        mean = self._histogram @ levels / total
        std = np.sqrt((self._histogram * (levels - mean[:, None]) ** 2).sum(axis=1) / total)
        places = np.array([0, 1, *quantiles]) * (total - 1)
        low, high = (
            np.array([counts.searchsorted(ranks, side="right") for counts in below], float)
            for ranks in (np.floor(places), np.ceil(places))
        )
        least, most, *values = interpolate(low, high, places % 1).T
        named = dict(zip(map(quantile_name, quantiles), values, strict=True))
        found = {"min": least, "max": most, "mean": mean, "std": std} | named
        return {name: value / 255 for name, value in found.items()}


def sample_rows(count: int) -> Ints:
    """Evenly spaced rows: count^0.75 of them, but from 100 to 10,000, as LeRobot takes."""
    size = min(count, max(100, min(10_000, int(count**0.75))))
    return np.rint(np.linspace(0, count - 1, size)).astype(np.int64)


def sample_camera(camera: Camera, positions: Sequence[int]) -> PixelSummary:
    """The summary of an even sample of these episodes' images."""
    starts = starts_of(camera.source.lengths[list(positions)])
    rows = sample_rows(int(starts[-1]))

    def read(first: int) -> Array:
        some = rows[first : first + _FRAMES_AT_ONCE]
        episodes = run_at(starts, some)
        return camera.read([positions[e] for e in episodes], (some - starts[episodes]).tolist())

    summary = PixelSummary()
    for images in executor(8).map(read, range(0, len(rows), _FRAMES_AT_ONCE)):
        for image in images:
            summary.add(image.transpose(1, 2, 0))
    return summary
