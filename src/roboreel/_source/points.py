"""Features whose points are drawn anew for every sample."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

from roboreel._core.arrays import Array, Ints
from roboreel._source.reader import Reader

DRAWN_FROM = "drawn_from"
"""In such a feature's info, the key by which its reader knows it."""


class PointReader(Reader):
    @abstractmethod
    def draw_points(
        self, episode: int, key: str, stamps: Ints, seeds: Sequence[Sequence[int]]
    ) -> tuple[Array, Array]:
        """The points of the steps with these stamps, each drawn by its seed, and their pad mask.

        Stamps name the steps, since they stay the same through any view.
        """
