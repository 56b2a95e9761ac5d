"""What one publisher gives to a stream of numbers, and its values at an episode's steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages import timing
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.dtypes import as_dtype, describe_rounding
from roboreel._formats.messages.quaternions import find_quaternions
from roboreel._formats.messages.selectors import Numbers
from roboreel._formats.messages.timing import Timeline


@dataclass(frozen=True, eq=False)
class Track:
    numbers: Numbers
    timeline: Timeline
    values: Array
    columns: list[int]
    """Its places in the stream's vector."""
    names: list[str]

    def at(self, chosen: Ints) -> Array:
        """The values of these stamps."""
        return self.values[self.timeline.items[chosen]]

    def interpolated(self, steps: Ints) -> Array:
        values = self.values[self.timeline.items]
        quaternions = find_quaternions(self.numbers.selector, self.names, values)
        return timing.interpolate(self.timeline.stamps, values, steps, quaternions)

    def held(self, steps: Ints) -> Array:
        """The values of the steps from its first message on."""
        chosen = timing.choose(self.timeline.stamps, steps, "previous")
        if chosen[0] < 0 and not self.numbers.initial:
            late = (self.timeline.stamps[0] - steps[0]) / SECOND
            raise DataError(
                f"{self.timeline.stream} is held, but first speaks {late:.3f} s after the first"
                " step. Give it initial.",
                "no-initial",
            )
        return self.at(chosen[chosen >= 0])

    def fill(self, vector: Array, values: Array) -> str | None:
        """Write its columns, with `initial` before `values` begin. Says what was rounded."""
        first, dtype = len(vector) - len(values), vector.dtype.name
        vector[first:, self.columns] = result = as_dtype(self.numbers, values, dtype)
        if first:
            initial = np.broadcast_to(self.numbers.initial, vector.shape[1])[self.columns]
            vector[:first, self.columns] = as_dtype(self.numbers, initial, dtype)
        return describe_rounding(self.names, values, result)
