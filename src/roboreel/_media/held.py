"""Decoded groups that the cache has no room for, held in memory while a block shuffle uses them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from roboreel._model.ambient import Ambient
from roboreel._model.arrays import Array
from roboreel._storage.memo import Memo

Group = list[Array | None]

_WINDOWS_HELD = 3
"""One window's blocks are served while the next's are decoded, and each may straddle."""


class HeldFrames:
    """Thread-safe. Each camera key has its own room, counted in frames.

    A frame is let go when it is taken, until a camera needs one twice, as a history does.
    """

    def __init__(self, window: int) -> None:
        self.window = window
        self._cameras: dict[str, Memo[Group]] = {}
        self._reusing: set[str] = set()
        self._seen: Memo[object] = Memo(window)

    def prepare(self, camera: str, name: Hashable, decode: Callable[[], Group]) -> None:
        """Decode a group, unless it is held or on its way."""
        if not self._memo(camera).knows(name):
            self._memo(camera).get(name, decode)

    def is_new(self, name: Hashable) -> bool:
        """True for the first who asks about a group that goes to the cache instead."""
        token = object()
        return self._seen.get(name, lambda: token) is token

    def take(
        self, camera: str, name: Hashable, decode: Callable[[], Group], places: Sequence[int]
    ) -> list[Array]:
        """A group's pictures at these rising places, as far as it has them."""
        group = self._memo(camera).get(name, decode)
        places = [place for place in places if place < len(group)]
        pictures = [picture for place in places if (picture := group[place]) is not None]
        if len(pictures) < len(places):
            self._reusing.add(camera)
            self._memo(camera).forget(name)
            return self.take(camera, name, decode, places)
        if camera not in self._reusing:
            for place in places:
                group[place] = None
        return pictures

    def _memo(self, camera: str) -> Memo[Group]:
        return self._cameras.get(camera) or self._cameras.setdefault(
            camera, Memo(_WINDOWS_HELD * self.window, len)
        )


held_frames = Ambient[HeldFrames]("held")
"""Set by the loader for the cameras that its threads read."""
