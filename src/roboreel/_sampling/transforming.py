"""A dataset's `transform=`: functions from a batch to a batch, one after another."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from roboreel._core.arrays import Ints
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature
from roboreel._core.stopwatch import timed
from roboreel._sampling.batches import Batch, Request, checked
from roboreel._sampling.frames import read_frames
from roboreel.transforms import BatchTransform, RelativeActions, StateDropout
from roboreel.transforms._base import Configured
from roboreel.transforms._registry import is_built_in

Function = Callable[[Batch], Batch]
Transforms = Function | Sequence[Function] | None


class BatchPipeline:
    def __init__(
        self,
        given: Transforms,
        seed: int,
        features: Mapping[str, Feature],
        windows: Mapping[str, Ints],
    ) -> None:
        listed = given if isinstance(given, Sequence) else [] if given is None else [given]
        for step in listed:
            is_other = isinstance(step, Configured) and not isinstance(step, BatchTransform)
            if is_other or not callable(step) or isinstance(step, type):
                raise UsageError(
                    f"transform takes functions from a batch to a batch, not {given!r:.80}. Those"
                    " of images go in image_transforms."
                )
        _require_states(listed)
        self.steps: list[Any] = [
            step.bind(features, windows) if isinstance(step, BatchTransform) else step
            for step in listed
        ]
        self._seed = seed
        self.uses_cameras = any(getattr(step, "uses_cameras", True) for step in self.steps)

    def version(self) -> object:
        """None for a user's code, which can change unnoticed."""
        if not all(map(is_built_in, self.steps)):
            return None
        return [(type(step).__name__, step.model_dump_json(), self._seed) for step in self.steps]

    def __call__(self, batch: Batch, request: Request, *, with_frames: bool = True) -> Batch:
        """Without frames, a function that looks at them fails."""
        for step in self.steps:
            if with_frames and getattr(step, "uses_cameras", True):
                batch = read_frames(batch)
            is_random = isinstance(step, BatchTransform) and step.is_random
            with timed("transform"):
                batch = step(batch, request.seeds(self._seed)) if is_random else step(batch)
            if not is_built_in(step):
                batch = checked(batch, request.size, "transform")
        return batch


def _require_states(steps: Sequence[Function]) -> None:
    """Actions would stay absolute in the samples whose state was dropped."""
    dropped = set()
    for step in steps:
        if isinstance(step, StateDropout):
            dropped.add(step.key)
        elif isinstance(step, RelativeActions) and step.state in dropped:
            raise UsageError(
                f"StateDropout zeroes {step.state} before RelativeActions subtracts it. Put"
                " StateDropout last."
            )
