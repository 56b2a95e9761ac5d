"""What statistics are taken of: episodes of a source, or the samples of a dataset."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._core.errors import UsageError, suggest
from roboreel._core.executor import executor
from roboreel._core.feature import has_pad_mask, pad_key
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Numbers, Request
from roboreel._sampling.dataset import Dataset
from roboreel._source.camera import Camera
from roboreel._source.source import Episode, Source

_SAMPLES_AT_ONCE = 8192
_READERS = 4


class StatisticsInput(ABC):
    name: str
    rows: int
    numeric_keys: list[str]
    camera_keys: list[str]
    has_stored_images = True

    @abstractmethod
    def version(self) -> str | None:
        """Changes whenever the numbers may have. None if that cannot be known."""

    @abstractmethod
    def blocks(self, keys: Sequence[str], memory: int) -> Iterator[dict[str, Numbers]]:
        """All rows, so many at a time that those in flight take a part of `memory`."""

    @abstractmethod
    def camera(self, key: str) -> tuple[Camera, Sequence[int]]:
        """A camera and the episodes to sample from it."""

    def dimension_names(self, key: str) -> object:
        return None

    def refuse(self, key: str) -> None:
        known = [*self.numeric_keys, *self.camera_keys]
        raise UsageError(f"{self.name} has no statistics for {key!r}. {suggest(key, known)}")


class EpisodeInput(StatisticsInput):
    def __init__(self, source: Source, positions: Sequence[int]) -> None:
        source.scan(positions)
        self.source, self.positions = source, positions
        self.name = source.name
        self.rows = int(source.lengths[list(positions)].sum())
        self.numeric_keys = [
            key for key, f in source.features.items() if f.is_numeric and all(f.shape)
        ]
        self.camera_keys = source.camera_keys

    def version(self) -> str | None:
        return self.source.version(self.positions)

    def blocks(self, keys: Sequence[str], memory: int) -> Iterator[dict[str, Numbers]]:
        masks = {key: pad_key(key) for key in keys if has_pad_mask(key, self.source.features)}
        read = functools.partial(self.source.read, keys=[*dict.fromkeys([*keys, *masks.values()])])
        for columns in executor(_READERS).map(read, self.source.read_groups(self.positions)):
            pads = {k: columns[mask].reshape(columns[k].shape[:2]) for k, mask in masks.items()}
            yield {key: Numbers(columns[key], pads.get(key)) for key in keys}

    def camera(self, key: str) -> tuple[Camera, Sequence[int]]:
        like = next(position for position in self.positions if self.source.length(position))
        return Camera(self.source, key, like=like), self.positions

    def dimension_names(self, key: str) -> object:
        return self.source.features[key].names


class DatasetInput(StatisticsInput):
    def __init__(self, samples: BaseDataset) -> None:
        self._samples = samples
        self.name, self.rows = repr(samples), len(samples)
        first = samples.numbers(Request.of(np.arange(0)))
        self._sample_bytes = 8 * sum(math.prod(found.values.shape[1:]) for found in first.values())
        self.numeric_keys = [key for key, found in first.items() if all(found.values.shape[1:])]
        self.has_stored_images = isinstance(samples, Dataset)
        self.camera_keys = list(samples.cameras) if isinstance(samples, Dataset) else []

    def version(self) -> str | None:
        return self._samples.version()

    def blocks(self, keys: Sequence[str], memory: int) -> Iterator[dict[str, Numbers]]:
        count = min(_SAMPLES_AT_ONCE, max(16, memory // 8 // max(1, self._sample_bytes)))

        def read(start: int) -> dict[str, Numbers]:
            request = Request.of(np.arange(start, min(start + count, self.rows)))
            found = self._samples.numbers(self._samples.weighted(request), keys)
            return {key: found[key] for key in keys}

        return executor(_READERS).map(read, range(0, self.rows, count))

    def camera(self, key: str) -> tuple[Camera, Sequence[int]]:
        assert isinstance(self._samples, Dataset)
        return self._samples.cameras[key], range(len(self._samples.source.episodes))


def input_of(data: Source | Episode | BaseDataset) -> StatisticsInput:
    if isinstance(data, Source):
        return EpisodeInput(data, range(len(data.episodes)))
    if isinstance(data, Episode):
        return EpisodeInput(data.source, [data.position])
    if isinstance(data, BaseDataset):
        return DatasetInput(data)
    raise UsageError(f"statistics takes a source, an episode or a dataset, not {data!r:.80}.")
