"""The standard columns that follow from an episode's place, and the form that all columns have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core.arrays import Array, Columns, Ints, starts_of, steps_of
from roboreel._core.casting import cast
from roboreel._core.errors import DataError
from roboreel._core.feature import Feature
from roboreel._source.reader import DatasetInfo


def standard_column(
    key: str, info: DatasetInfo, episodes: Sequence[int], lengths: Ints | None = None
) -> Array:
    chosen = list(episodes)
    lengths = info.lengths[chosen] if lengths is None else lengths
    column: Array
    if key == "episode_index":
        column = np.repeat(info.episode_indices[chosen], lengths)
    elif key == "task_index":
        column = np.repeat(info.task_indices[chosen], lengths)
    elif key == "index":
        column = np.repeat(starts_of(info.lengths)[chosen], lengths) + steps_of(lengths)
    else:
        column = steps_of(lengths) / info.rate() if key == "timestamp" else steps_of(lengths)
    return column.astype(info.features[key].dtype, copy=False)


def standard_rows(steps: Ints, episode_index: int, first_row: int, fps: float) -> Columns:
    """The same for steps of an episode that is still being written, less its tasks."""
    return {
        "timestamp": steps / fps,
        "frame_index": steps,
        "episode_index": np.full(len(steps), episode_index),
        "index": first_row + steps,
    }


def empty_column(count: int, feature: Feature) -> Array:
    if feature.is_numeric:
        return np.empty((count, *feature.value_shape), feature.dtype)
    return np.empty(count, object)


def conformed(values: ArrayLike, count: int, feature: Feature) -> Array:
    """A reader's `count` values in the feature's shape and dtype."""
    column = np.asarray(values)
    shape = (count, *feature.value_shape) if feature.is_numeric else (count,)
    if column.shape not in (shape, (count, *feature.shape)):
        raise DataError(
            f"expected values of shape {list(shape)}, found {list(column.shape)}.", "column-shape"
        )
    column = cast(column, feature.dtype if feature.is_numeric else "object").reshape(shape)
    return column if column.flags.writeable else column.copy()
