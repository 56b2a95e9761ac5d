"""What transforms from a batch to a batch share, and the dropout of states."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError, suggest
from roboreel._core.feature import Feature
from roboreel.transforms._base import Configured, Seed, generator
from roboreel.transforms._images import Probability

Batch = dict[str, Any]
ACTION, STATE = "action", "observation.state"


class BatchTransform(Configured):
    """A function from a batch to a batch that can be undone, and saved in a `Processor`.

    Subclass it to add your own. Return a new dict, and keep the keys that you do not change.

    Examples:
        >>> class Scale(T.BatchTransform):
        ...     factor: float
        ...
        ...     def __call__(self, batch):
        ...         return {**batch, "action": batch["action"] * self.factor}
        ...
        ...     def inverse(self, batch):
        ...         return {**batch, "action": batch["action"] / self.factor}
        >>> Scale(factor=2)({"action": np.ones((1, 3))})
        {'action': array([[2., 2., 2.]])}
    """

    is_random: ClassVar[bool] = False
    """If so, it is also given `seeds`, one for each sample, and deployment leaves it out."""
    uses_cameras: ClassVar[bool] = True
    """If not, it gets the batch without them, and frames go straight into the final batch."""

    def __call__(self, batch: Batch) -> Batch:
        raise NotImplementedError

    def inverse(self, batch: Batch) -> Batch:
        """The batch as it was before. A transform that loses information leaves it.

        Args:
            batch: What this transform gave, or that with a policy's prediction as its actions.
        """
        return batch

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        """This transform for one dataset, which calls it once. It may refuse with a `UsageError`.

        Args:
            features: The dataset's features, by key.
            windows: The offsets in frames, for each key that has a window.
        """
        return self


def value_of(batch: Mapping[str, Any], key: str) -> Array:
    if key not in batch:
        raise UsageError(f"The batch has no {key!r}. {suggest(key, batch)}")
    return np.asarray(batch[key])


def refuse_cameras(
    step: BatchTransform, keys: Iterable[str], features: Mapping[str, Feature]
) -> None:
    for key in keys:
        if key in features and features[key].is_camera:
            raise UsageError(
                f"{type(step).__name__} is for numbers, but {key} is a camera. Use Normalize or"
                " CameraDropout in image_transforms."
            )


class StateDropout(BatchTransform):
    """Sometimes set a sample's state to zeros. Put it after whatever reads the state.

    Args:
        p: The probability, for each sample.
        key: The key of the state.
    """

    is_random: ClassVar[bool] = True
    uses_cameras: ClassVar[bool] = False
    p: Probability
    key: str = STATE

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        refuse_cameras(self, [self.key], features)
        return self

    def __call__(self, batch: Batch, seeds: Sequence[Seed] | None = None) -> Batch:
        if seeds is None:
            raise UsageError("StateDropout needs seeds. Give it to a dataset as its transform.")
        state, salt = value_of(batch, self.key).copy(), zlib.crc32(self.key.encode())
        state[np.array([generator(seed, salt).random() < self.p for seed in seeds], bool)] = 0
        return {**batch, self.key: state}
