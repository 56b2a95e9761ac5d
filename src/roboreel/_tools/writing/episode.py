"""An episode on its way to a store: rows to parquet, images to encoders, both to statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.feature import has_pad_mask, pad_key
from roboreel._formats.lerobot.writing.store import Store
from roboreel._media.depth import convert_depth
from roboreel._media.encoder import Encoder, Encoding
from roboreel._statistics.pixels import PixelSummary
from roboreel._statistics.summary import Statistics, Summary

_IMAGE_STRIDE = 4
"""Camera statistics take every fourth frame of an episode."""


class EpisodeSink:
    def __init__(self, store: Store) -> None:
        self._layout = layout = store.layout
        self.draft = store.draft()
        self.pixels = {key: PixelSummary() for key, f in layout.features.items() if f.is_camera}
        self._images = dict.fromkeys(self.pixels, 0)
        self._encoders: dict[str, Encoder] = {}
        self._padded = {key for key in layout.features if has_pad_mask(key, layout.features)}
        self._summaries = {
            key: Summary(f.shape[key in self._padded :], 32 << 20)
            for key, f in layout.features.items()
            if f.is_numeric and all(f.shape)
        }

    def add_rows(self, columns: Mapping[str, Any], tasks: Sequence[str]) -> None:
        """All but the video features. Images come encoded."""
        columns = {**columns, **self.draft.append(columns, tasks)}
        for key, summary in self._summaries.items():
            values = columns[key]
            if key in self._padded:
                values = np.asarray(values)[
                    ~np.reshape(columns[pad_key(key)], np.shape(values)[:2])
                ]
            summary.add(values)

    def measure(self, key: str, image: Array) -> None:
        """Show the camera statistics the next image, of which they take some."""
        if self._images[key] % _IMAGE_STRIDE == 0:
            self.pixels[key].add(image)
        self._images[key] += 1

    def encode(self, key: str, image: Array, encoding: Encoding) -> None:
        """Add a camera's next image. Depth is in the feature's unit."""
        if key not in self._encoders:
            path, size = self.draft.video_path(key), image.shape[:2]
            self._encoders[key] = Encoder(path, encoding, self._layout.fps, *size)
        self.measure(key, image)
        unit = self._layout.features[key].unit
        self._encoders[key].add(convert_depth(image, unit, "m") if unit else image)

    def finish(self) -> dict[str, Statistics]:
        """Complete the staged files, and return the episode's statistics."""
        for encoder in self._encoders.values():
            encoder.end()
        found = {key: summary.result() for key, summary in self._summaries.items()}
        for key, named in found.items():
            rows = named["count"].max() if key in self._padded else self.draft.length
            named["count"] = np.array([rows])
        found |= {key: summary.result() for key, summary in self.pixels.items()}
        for encoder in self._encoders.values():
            encoder.finish()
        self.draft.finish()
        return found

    def abandon(self) -> None:
        for encoder in self._encoders.values():
            encoder.abandon()
        self.draft.abandon()
