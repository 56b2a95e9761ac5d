"""A source as numbered training samples."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._core.errors import UsageError, require_choice, require_list
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._core.threads import core_count, map_ahead
from roboreel._media.resize import RESIZE_MODES, ResizeMode
from roboreel._sampling.base import BaseDataset, Batch, Numbers
from roboreel._sampling.cameras import ImageSize, block_steps, open_cameras
from roboreel._sampling.table import Table
from roboreel._sampling.tensors import Output, require_output
from roboreel._sampling.windows import clamp, parse_window
from roboreel._source.source import Source
from roboreel._storage.cache_home import digest


class Dataset(BaseDataset):
    """One sample for each step of a source.

    It is thread-safe, it pickles, and it works in torch's DataLoader under fork and spawn. Making
    one reads the chosen columns into memory that workers share; images are read on demand.

    Args:
        source: From `roboreel.open`.
        keys: The features to give; all by default. The standard ones always come.
        windows: For a key, offsets in frames. They add a time axis and `<key>_is_pad`.
        image_size: (height, width), the side of a square, or a dict of those by camera.
        resize: "stretch", "pad" (letterbox) or "crop" (the centre).
        cache: Whether decoded frames are kept in the machine's frame cache.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.

    Attributes:
        features: The features that a sample holds, cameras at their delivered size.
    """

    def __init__(
        self,
        source: Source,
        keys: Iterable[str] | None = None,
        windows: Mapping[str, Iterable[int]] | None = None,
        image_size: ImageSize = None,
        resize: ResizeMode = "stretch",
        cache: bool = True,
        *,
        output: Output = "numpy",
    ) -> None:
        if not isinstance(source, Source):
            raise UsageError(
                f"Dataset takes the result of roboreel.open(path), not {source!r:.80}."
            )
        require_choice("resize", resize, RESIZE_MODES)
        require_output(output)
        source.scan_all()
        self.source, self.output = source, output
        if not isinstance(windows, Mapping | None):
            raise UsageError(f'windows must be like {{"action": range(16)}}, not {windows!r:.80}.')
        self.windows = {key: parse_window(key, offsets) for key, offsets in (windows or {}).items()}
        self.features: dict[str, Feature] = _choose(source, keys, self.windows)
        self._lengths = source.lengths.copy()
        self._starts = starts_of(self._lengths)

        camera_keys = [key for key, feature in self.features.items() if feature.is_camera]
        self.cameras = open_cameras(source, camera_keys, image_size, resize, cache=cache)
        for key, camera in self.cameras.items():
            self.features[key] = dataclasses.replace(
                source.features[key], shape=camera.format.shape
            )
        self._table = Table(source, [key for key in self.features if key not in camera_keys])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def fingerprint(self) -> str:
        episodes = np.stack([self.source.episode_indices, self._lengths]).astype("<i8")
        return digest(float(self.source.fps), sorted(self.source.features), episodes.tobytes())

    def version(self) -> str:
        windows = {key: window.tolist() for key, window in self.windows.items()}
        return digest(self.source.version(range(len(self._lengths))), windows)

    def gather(self, indices: Ints, epoch: int, seeds: Ints | None = None) -> Batch:
        batch = {}
        for key in self.features:
            batch[key], is_pad = self.take(key, indices, self.windows.get(key))
            if is_pad is not None:
                batch[f"{key}_is_pad"] = is_pad
        batch["task"] = self.tasks(indices)
        return batch

    def numbers(self, indices: Ints) -> dict[str, Numbers]:
        keys = (key for key, feature in self.features.items() if feature.is_numeric)
        return {key: Numbers(*self.take(key, indices, self.windows.get(key))) for key in keys}

    def block_starts(self) -> Ints:
        episodes = map_ahead(
            lambda position: block_steps(self.source, self.cameras, position),
            range(len(self._lengths)),
            threads=min(8, core_count()) * bool(self.cameras),
        )
        return np.concatenate(
            [
                np.empty(0, np.int64),
                *(steps + start for steps, start in zip(episodes, self._starts, strict=False)),
            ]
        )

    def prepare(self, indices: Ints, epoch: int) -> None:
        positions = run_at(self._starts, indices)
        for camera in self.cameras.values():
            camera.prepare(positions.tolist(), (indices - self._starts[positions]).tolist())

    def uncached_cost(self) -> float:
        return max((camera.uncached_cost for camera in self.cameras.values()), default=0.0)

    def take(self, key: str, indices: Ints, window: Ints | None) -> tuple[Any, Array | None]:
        """One key's values through any window, and that window's padding."""
        is_camera = self.features[key].is_camera
        if window is None and not is_camera:
            return self._table.take(key, indices), None
        positions = run_at(self._starts, indices)
        starts = self._starts[positions]
        if window is None:
            return self._images(key, positions, indices - starts), None
        steps, is_pad = clamp(indices - starts, self._lengths[positions], window)
        if is_camera:
            return self._images(key, np.repeat(positions, len(window)), steps), is_pad
        return self._table.take(key, starts[:, None] + steps), is_pad

    def tasks(self, indices: Ints) -> list[str]:
        texts = self.source.tasks
        return [texts[index] for index in self._table.take("task_index", indices).tolist()]

    def _images(self, key: str, positions: Ints, steps: Ints) -> Array:
        shape = (*steps.shape, *self.features[key].value_shape)
        if not steps.size:
            return np.empty(shape, self.cameras[key].format.dtype if self.cameras else np.uint8)
        images = self.cameras[key].read(positions.tolist(), steps.ravel().tolist())
        return images.reshape(shape)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples from {self.source.name}>"


def _choose(
    source: Source, keys: Iterable[str] | None, windows: Iterable[str]
) -> dict[str, Feature]:
    named = list(source.features) if keys is None else require_list("keys", keys)
    named = [key for key in named if key != "task"]
    features = {key: source.feature(key) for key in [*named, *STANDARD_FEATURES]}
    for key in windows:
        source.feature(key)
        if key not in features:
            raise UsageError(f"{key} has a window, but is not among keys. Add it there.")
    return features
