"""A batch's numbers scaled by their statistics, for `Dataset(transform=)`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError, located, suggest
from roboreel._core.feature import Feature
from roboreel.transforms._batches import (
    ACTION,
    STATE,
    Batch,
    BatchTransform,
    refuse_cameras,
    value_of,
)
from roboreel.transforms._normalization import Normalizer, statistics_for


def _as_lists(statistics: Any) -> Any:
    if not isinstance(statistics, Mapping):
        return statistics
    return {
        key: _as_lists(each) if isinstance(each, Mapping) else np.asarray(each).tolist()
        for key, each in statistics.items()
    }


class NormalizeFeatures(BatchTransform):
    """Numbers scaled by their statistics, as float32.

    Args:
        statistics: From `roboreel.statistics`, of the dataset with the transforms before this one.
        mode: One of `Normalizer`'s for the action and the state, or a dict of modes by key.
        clip: If given, results are clamped to ± this.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> normalize = T.NormalizeFeatures(roboreel.statistics(source), mode="min/max")
        >>> dataset = roboreel.Dataset(source, ["action"], transform=normalize)
        >>> roboreel.statistics(dataset)["action"]["min"].round(3).tolist()
        [-1.0, -1.0, -1.0]
    """

    uses_cameras: ClassVar[bool] = False
    statistics: Annotated[dict[str, dict[str, Any]], BeforeValidator(_as_lists)] = Field(repr=False)
    mode: str | dict[str, str] = "z-score"
    clip: Annotated[float, Field(gt=0)] | None = None
    _stepless: frozenset[str] = PrivateAttr(frozenset())
    """Keys with statistics for each step but no window, whose samples must not pass for steps."""

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        refuse_cameras(self, self._normalizers, features)
        for key in self._normalizers.keys() & features.keys() & self.statistics.keys():
            if features[key].value_shape and np.shape(self.statistics[key].get("mean", ())) == (1,):
                raise UsageError(
                    f"NormalizeFeatures has statistics of one value for {key}, which has"
                    f" {list(features[key].shape)}. Measure them on this dataset."
                )
        bound = self.model_copy()
        bound._stepless = frozenset(
            key
            for key, normalizer in self._normalizers.items()
            for name in statistics_for(normalizer.mode)
            if np.ndim(self.statistics[key][name]) == 2 and key not in windows
        )
        return bound

    def __call__(self, batch: Batch) -> Batch:
        for key in self._stepless & batch.keys():
            if np.ndim(batch[key]) < 3:
                raise UsageError(
                    f"NormalizeFeatures, {key}: the statistics are for each step of a window, but"
                    " it has none. Give it that window, or measure without per_step."
                )
        if isinstance(self.mode, dict):  # A live observation has all but the actions.
            for key in self.mode.keys() - batch.keys() if ACTION in batch else ():
                value_of(batch, key)
        return self._changed(batch, Normalizer.__call__)

    def inverse(self, batch: Batch) -> Batch:
        return self._changed(batch, Normalizer.inverse)

    def _changed(self, batch: Batch, change: Callable[[Normalizer, Array], Array]) -> Batch:
        changed = dict(batch)
        for key in self._normalizers.keys() & batch.keys():
            with located(f"NormalizeFeatures, {key}"):
                changed[key] = change(self._normalizers[key], value_of(batch, key))
        return changed

    @functools.cached_property
    def _normalizers(self) -> dict[str, Normalizer]:
        usual = [key for key in (ACTION, STATE) if key in self.statistics] or [ACTION]
        modes = self.mode if isinstance(self.mode, dict) else dict.fromkeys(usual, self.mode)
        found = {}
        for key, mode in modes.items():
            with located(f"NormalizeFeatures, {key}"):
                if key not in self.statistics and statistics_for(mode):
                    raise UsageError(f"it has no statistics. {suggest(key, self.statistics)}")
                # A scalar's statistics have an axis of one, which its values lack.
                own = {
                    name: values[0] if np.shape(values) == (1,) else values
                    for name, values in self.statistics.get(key, {}).items()
                }
                found[key] = Normalizer(mode, own, limit=self.clip)
        return found
