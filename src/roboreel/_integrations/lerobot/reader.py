"""The module that LeRobot 0.7 imports to read our storage format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from lerobot.datasets.dataset_reader import BaseDatasetReader

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import DataError
from roboreel._core.feature import CAMERA_DTYPES
from roboreel._integrations.lerobot.recipe import Recipe
from roboreel._integrations.lerobot.samples import Deltas, LeRobotSamples
from roboreel._sampling.dataset import Dataset


class Reader(BaseDatasetReader):  # type: ignore[misc]
    def __init__(
        self,
        meta: Any,
        episodes: list[int] | None = None,
        delta_timestamps: Deltas | None = None,
        image_transforms: Callable[[Any], Any] | None = None,
        tolerance_s: float = 1e-4,
        return_uint8: bool = False,
        depth_output_unit: str = "mm",
        **_: Any,
    ) -> None:
        recipe = Recipe.stored_in(meta.root)
        lengths = np.array(list(meta.episodes["length"]))
        chosen = np.flatnonzero(lengths).tolist() if episodes is None else sorted(episodes)
        source = recipe.open(chosen, depth_unit=depth_output_unit)
        if not np.array_equal(source.lengths, lengths[chosen]):
            raise DataError(
                f"{source.name} has changed since {meta.root} was made. Run roboreel train again."
            )
        self.episodes = None if episodes is None else chosen
        self._rows = (
            _RowNumbers(starts_of(lengths)[chosen], source.lengths)
            if source.num_frames < lengths.sum()
            else None
        )
        self._samples = LeRobotSamples(
            source,
            delta_timestamps,
            image_transforms,
            tolerance_s=tolerance_s,
            # LeRobot keeps only video as uint8, but its trainer converts any camera that is.
            uint8=CAMERA_DTYPES if return_uint8 else (),
            **recipe.dataset_options(),
        )

    @property
    def dataset(self) -> Dataset:
        return self._samples.dataset

    @property
    def num_frames(self) -> int:
        return len(self._samples)

    @property
    def num_episodes(self) -> int:
        return len(self._samples.dataset.source.episodes)

    @property
    def absolute_to_relative_idx(self) -> Mapping[int, int] | None:
        return self._rows

    def get_item(self, idx: int) -> dict[str, Any]:
        return self._samples[idx]

    def get_items(self, indices: list[int]) -> list[dict[str, Any]]:
        return self._samples.__getitems__(indices)

    def set_image_transforms(self, image_transforms: Callable[[Any], Any] | None) -> None:
        self._samples.image_transforms = image_transforms

    def clear_image_transforms(self) -> None:
        self._samples.image_transforms = None


class _RowNumbers(Mapping[int, int]):
    """From rows of the whole dataset to those of some episodes, without an entry for each."""

    def __init__(self, firsts: Ints, lengths: Ints) -> None:
        self._firsts = firsts
        self._lengths = lengths
        self._starts = starts_of(lengths)

    def __getitem__(self, row: int) -> int:
        episode = run_at(self._firsts, row)
        if episode < 0 or (step := row - self._firsts[episode]) >= self._lengths[episode]:
            raise KeyError(row)
        return int(self._starts[episode] + step)

    def __iter__(self) -> Iterator[int]:
        for first, length in zip(self._firsts.tolist(), self._lengths.tolist(), strict=True):
            yield from range(first, first + length)

    def __len__(self) -> int:
        return int(self._starts[-1])


DATASET_READER = Reader


def localize_root(repo_id: str | None, root: object, *_: Any, **__: Any) -> NoReturn:
    """LeRobot asks each format whether a remote root is its own. Our meta folders are local."""
    raise FileNotFoundError(f"{root} is not a roboreel meta folder")
