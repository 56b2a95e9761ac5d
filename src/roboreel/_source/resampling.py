"""The view that takes each episode's steps at another rate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from roboreel._core import limits
from roboreel._core.arguments import require_list, require_number
from roboreel._core.arrays import Array, Ints, steps_of
from roboreel._core.casting import cast
from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._source.dimensions import chosen_dimensions
from roboreel._source.steps import Steps
from roboreel._storage.cache_home import digest

if TYPE_CHECKING:
    from roboreel._source.source import Source

Deltas = Iterable[str] | Mapping[str, Iterable[int] | None]


class Resampled(Steps):
    """Step k is the base's step nearest to k / fps. Of two that are equally near, the earlier."""

    def __init__(self, base: Source, fps: float, deltas: Deltas) -> None:
        super().__init__(base)
        if not 1e-4 < (fps := require_number("fps", fps)) / base.fps < 1e3:
            raise UsageError(f"{base.name} has {base.fps:g} fps, which cannot become {fps:g}.")
        self.info.fps = int(fps) if fps.is_integer() else fps
        self._stride = Fraction(base.fps / fps).limit_denominator(100_000)
        self.info.lengths = self._lengths(base.lengths)
        if self.info.lengths.max(initial=0) > limits.EPISODE_STEPS:
            raise UsageError(f"At {fps:g} fps an episode has over {limits.EPISODE_STEPS:,} steps.")
        listed = (
            deltas if isinstance(deltas, Mapping) else dict.fromkeys(require_list("deltas", deltas))
        )
        for key in listed.keys() & STANDARD_FEATURES.keys():
            raise UsageError(f"{key} counts steps, so it cannot be among the deltas.")
        self._deltas = {key: chosen_dimensions(base, key, own) for key, own in listed.items()}

    def edits(self) -> list[object]:
        return [*super().edits(), self._edit]

    def steps(self, episodes: Sequence[int]) -> Ints:
        above, below = self._stride.as_integer_ratio()
        return (2 * above * steps_of(self.info.lengths[list(episodes)]) + below - 1) // (2 * below)

    def scan(self, episodes: Sequence[int]) -> None:
        self.base.scan(episodes)
        self.info.lengths[list(episodes)] = self._lengths(self.base.lengths[list(episodes)])

    def version(self, episodes: Sequence[int]) -> str | None:
        return (version := super().version(episodes)) and digest(version, self._edit)

    @property
    def _edit(self) -> object:
        return "resample", float(self.info.rate()), sorted(self._deltas.items())

    def _lengths(self, lengths: Ints) -> Ints:
        above, below = self._stride.as_integer_ratio()
        return np.where(lengths > 0, (lengths - 1) * below // above + 1, 0)

    def _taken(self, key: str, column: Array, rows: Ints) -> Array:
        """A delta is the sum of those from its step up to the next that is kept."""
        taken = column[rows]
        if key in self._deltas and len(rows):
            wide = np.float64 if column.dtype.kind == "f" else np.int64
            sums = np.add.reduceat(column.reshape(len(column), -1), rows, dtype=wide)
            sums[:-1][np.diff(rows) == 0] = 0
            chosen = self._deltas[key]
            taken.reshape(len(rows), -1)[:, chosen] = cast(sums[:, chosen], column.dtype.name)
        return taken
