"""A source as numbered training samples."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core.arguments import require_choice, require_flag, require_whole
from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._core.clip import FrameSpec
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature, has_pad_mask, pad_key
from roboreel._media.resize import RESIZE_MODES, ResizeMode
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Numbers, Request
from roboreel._sampling.block_bounds import keyframe_starts, rolling_starts
from roboreel._sampling.caching import CameraSet
from roboreel._sampling.cameras import (
    ImageSize,
    ImageTransforms,
    Interpolations,
    image_pipelines,
    open_cameras,
)
from roboreel._sampling.frames import BlankFrames, CameraFrames, Frames, TransformedFrames
from roboreel._sampling.keys import choose_features
from roboreel._sampling.points import open_clouds
from roboreel._sampling.table import Table
from roboreel._sampling.tensors import Output, require_output
from roboreel._sampling.transforming import BatchPipeline, Transforms
from roboreel._sampling.weights import SampleWeights
from roboreel._sampling.windows import WholeWindows, clamp, parse_windows
from roboreel._source.source import Source
from roboreel._storage.cache_home import digest


class Dataset(BaseDataset):
    """One sample for each step of a source.

    It is thread-safe, it pickles, and it works in torch's DataLoader under fork and spawn. Making
    one reads the chosen columns into memory that workers share; images are read on demand.

    Args:
        source: From `roboreel.open`, or a view of that.
        keys: The features to give; all by default. The standard ones always come.
        windows: For a key, offsets in frames. They add a time axis and `<key>_is_pad`.
        image_size: (height, width), the side of a square, or a dict of those by camera.
        resize: "stretch", "pad" (a centred letterbox), "pad_top_left" or "crop" (the centre).
        cache: Whether decoded frames are kept in the machine's frame cache.
        output: "torch" gives tensors in place of NumPy arrays, without a copy.
        interpolation: How frames get to `image_size`: "bilinear", "area", "lanczos" or "draft", or
            a dict of those by camera. "draft" lets a JPEG's decoder do most of the scaling.
        image_transforms: A list from `roboreel.transforms`, or a dict of lists by camera.
        transform: A function from a batch of NumPy arrays to a batch, or a list of them. It runs
            after the windows and the image transforms.
        seed: With the epoch and the sample, it decides every random draw.
        sample_weights: One number for each step. Loaders, samplers, mixtures and statistics take
            steps in proportion, while `dataset[i]` stays step i.
        windows_in_seconds: As `windows`, with offsets in seconds. Each takes the nearest frame, so
            datasets of different rates get the same horizon and shape.
        drop_padded: Whether only the steps count as samples whose windows need no padding.

    Attributes:
        features: The features that a sample holds, cameras at their delivered size.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> dataset = roboreel.Dataset(source, windows={"action": range(16)}, image_size=96)
        >>> sample = dataset[80]
        >>> sample["observation.images.front"].shape, sample["action"].shape
        ((3, 96, 96), (16, 3))
        >>> int(sample["action_is_pad"].sum())  # The episode ends after step 89.
        6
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
        interpolation: Interpolations = "bilinear",
        image_transforms: ImageTransforms = None,
        transform: Transforms = None,
        seed: int = 0,
        sample_weights: ArrayLike | None = None,
        windows_in_seconds: Mapping[str, Iterable[float]] | None = None,
        drop_padded: bool = False,
    ) -> None:
        if not isinstance(source, Source):
            raise UsageError(
                f"Dataset takes the result of roboreel.open(path), not {source!r:.80}."
            )
        require_choice("resize", resize, RESIZE_MODES)
        require_output(output)
        source.scan_all()
        self.source, self.output, self.seed = source, output, require_whole("seed", seed, 0)
        self.windows = parse_windows(windows, windows_in_seconds, source.fps)
        self.features: dict[str, Feature] = choose_features(source, keys, self.windows)
        self._lengths = source.lengths.copy()
        self._starts = starts_of(self._lengths)
        self._whole = None
        if require_flag("drop_padded", drop_padded):
            self._whole = WholeWindows(self._lengths, self.windows.values())
        self._sample_count = count = self._whole.count if self._whole else int(self._starts[-1])
        self._weights = None if sample_weights is None else SampleWeights(sample_weights, count)
        self.resize = resize
        self._rolling_starts: dict[int, Ints] = {}

        camera_keys = [key for key, feature in self.features.items() if feature.is_camera]
        self.cameras = open_cameras(
            source,
            camera_keys,
            image_size,
            resize,
            interpolation,
            cache=require_flag("cache", cache),
        )
        self.image_pipelines = image_pipelines(source, self.cameras, image_transforms)
        for key, camera in self.cameras.items():
            spec = (
                self.image_pipelines[key].result if key in self.image_pipelines else camera.format
            )
            self.features[key] = dataclasses.replace(source.features[key], shape=spec.shape)
        self._camera_windows = [(key, self.windows.get(key)) for key in self.cameras]
        self.batch_pipeline = BatchPipeline(transform, self.seed, self.features, self.windows)
        self._masks = {pad_key(key) for key in self.features if has_pad_mask(key, self.features)}
        self._clouds = open_clouds(source, self.features)
        on_demand = {*camera_keys, *self._clouds, *map(pad_key, self._clouds)}
        self._table = Table(source, [key for key in self.features if key not in on_demand])

    @property
    def fingerprint(self) -> str:
        episodes = np.stack([self.source.episode_indices, self._lengths]).astype("<i8")
        features = sorted(self.source.features)
        return digest(
            float(self.source.fps),
            features,
            episodes.tobytes(),
            *self._sampling,
            *self.source.edits(),
        )

    def numbers_version(self) -> object:
        windows = {key: window.tolist() for key, window in self.windows.items()}
        version = self.source.version(range(len(self._lengths)))
        draws = [self.seed] if self._clouds else []
        return version and (version, list(self.features), windows, self._sampling, *draws)

    @property
    def _sampling(self) -> list[object]:
        """What makes the samples other than each step once."""
        weights = [] if self._weights is None else [self._weights.name]
        return [*weights, *([self._whole.reach] if self._whole else [])]

    def _rows(self, samples: Ints) -> Ints:
        return samples if self._whole is None else self._whole.rows(samples)

    def _at_rows(self, request: Request) -> Request:
        return request._replace(indices=self._rows(request.indices)) if self._whole else request

    def plain_sample_bytes(self) -> int | None:
        is_plain = type(self) is Dataset and not self.batch_pipeline.steps
        if not is_plain or self._clouds or not all(f.is_numeric for f in self.features.values()):
            return None
        return sum(
            math.prod(f.shape) * np.dtype(f.dtype).itemsize * len(self.windows.get(key, [0]))
            for key, f in self.features.items()
        )

    def weighted(self, request: Request) -> Request:
        if self._weights is None:
            return request
        return request._replace(indices=self._weights.samples(request.indices, request.epochs))

    def read(self, request: Request) -> Batch:
        batch, seeds = {}, request.seeds(self.seed) if self.image_pipelines else []
        request = self._at_rows(request)
        for key in self.features:
            if key in self._masks:
                continue
            batch[key], is_pad = self._values(key, request)
            if key in self.image_pipelines:
                batch[key] = TransformedFrames(batch[key], self.image_pipelines[key], seeds)
            if is_pad is not None:
                batch[f"{key}_is_pad"] = is_pad
        batch["task"] = self.tasks(request.indices)
        return batch

    def read_numbers(self, request: Request, keys: Collection[str] | None) -> dict[str, Numbers]:
        request = self._at_rows(request)
        return {
            key: Numbers(*self._values(key, request))
            for key, feature in self.features.items()
            if feature.is_numeric and key not in self._masks and (keys is None or key in keys)
        }

    def _values(self, key: str, request: Request) -> tuple[Any, Array | None]:
        """As `take` gives them, but the padding of a signal or cloud joins that of its window."""
        indices, window = request.indices, self.windows.get(key)
        if not self._masks or pad_key(key) not in self._masks:
            return self.take(key, indices, window)
        if key in self._clouds:
            values, is_pad, outside = self._clouds[key].draw(request, self.seed, window)
        else:
            values, outside = self.take(key, indices, window)
            is_pad = self.take(pad_key(key), indices, window)[0].reshape(values.shape[:-1])
        return values, is_pad if outside is None else is_pad | outside[..., None]

    def block_starts(self) -> Ints:
        starts = keyframe_starts(self.source, self.cameras, self._starts)
        starts = starts if self._whole is None else self._whole.samples(starts)
        return starts if self._weights is None else self._weights.places(starts)

    def block_ids(self, request: Request, window: int) -> Ints:
        if window not in self._rolling_starts:
            offsets = [0, *(np.abs(w).max() for _, w in self._camera_windows if w is not None)]
            starts = keyframe_starts(self.source, self.cameras, self._starts)
            self._rolling_starts[window] = rolling_starts(
                starts, self._starts, self.cameras, int(max(offsets)), window
            )
        rows = self._rows(np.minimum(request.indices, self._sample_count - 1))
        return run_at(self._rolling_starts[window], rows)

    def camera_frames(self, request: Request) -> Iterator[tuple[Ints, CameraFrames]]:
        places = np.flatnonzero(request.indices < self._sample_count)  # A subclass may have more.
        for key, window in self._camera_windows:
            yield places, self.take(key, self._rows(request.indices[places]), window)[0]

    def camera_sets(self) -> Iterator[CameraSet]:
        history = max((len(w) for _, w in self._camera_windows if w is not None), default=1)
        yield CameraSet(self.cameras, history)

    def read_cameras_through(self, windows: Iterable[tuple[str, Ints]]) -> None:
        """Say with which windows a wrapper calls `take`, so that their frames are decoded ahead."""
        self._camera_windows = [(key, window) for key, window in windows if key in self.cameras]

    def take(self, key: str, indices: Ints, window: Ints | None) -> tuple[Any, Array | None]:
        """A key's values at these rows of the source through any window, and its padding."""
        if self._clouds and (cloud := self._clouds.get(key.removesuffix("_is_pad"))):
            points, is_pad, outside = cloud.draw(Request.of(indices), self.seed, window)
            return points if key in self._clouds else is_pad, outside
        if not self.features[key].is_camera:
            if window is None:
                return self._table.take(key, indices), None
            return self._table.take_windows(key, indices, window)
        positions = run_at(self._starts, indices)
        starts = self._starts[positions]
        if window is None:
            return self._frames(key, positions, indices - starts), None
        steps, is_pad = clamp(indices - starts, self._lengths[positions], window)
        return self._frames(key, positions, steps), is_pad

    def take_seeded(self, key: str, request: Request, seed: int) -> Any:
        """One key's values without a window. A cloud's points are drawn with `seed`."""
        if key in self._clouds:
            return self._clouds[key].draw(request, seed, None)[0]
        return self.take(key, request.indices, None)[0]

    def tasks(self, indices: Ints) -> list[str]:
        texts = self.source.tasks
        return [texts[index] for index in self._table.take("task_index", indices).tolist()]

    def _frames(self, key: str, positions: Ints, steps: Ints) -> Frames:
        if key not in self.cameras:  # There are no samples.
            return BlankFrames(steps.shape, FrameSpec(*self.features[key].shape))  # type: ignore[arg-type]
        return CameraFrames(self.cameras[key], positions, steps)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples from {self.source.name}>"
