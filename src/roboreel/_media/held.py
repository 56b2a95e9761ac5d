"""Decoded groups that the cache has no room for, held in memory while a block shuffle uses them."""

from __future__ import annotations

from roboreel._core.ambient import Ambient
from roboreel._core.arrays import Array
from roboreel._core.clip import Clip
from roboreel._media.resizing_decoder import ResizingDecoder
from roboreel._storage.lru import LRUCache

Group = list[Array | None]

_WINDOWS_HELD = 3
"""One window's blocks are served while the next's are decoded, and each may straddle."""


class HeldFrames:
    """Thread-safe. Each camera key has its own room, counted in frames.

    A frame is let go when it is taken, until a camera needs one twice, as a history does.
    """

    def __init__(self, window: int) -> None:
        self.window = window
        self._cameras: dict[str, LRUCache[Group]] = {}
        self._reusing: set[str] = set()
        self._seen: LRUCache[object] = LRUCache(window)

    def prepare(self, camera: str, decoder: ResizingDecoder, clip: Clip, group: range) -> None:
        """Decode a group, unless it is held or on its way."""
        if not self._cache(camera).knows((clip.name, group)):
            self._group(camera, decoder, clip, group)

    def is_new(self, camera: str, clip: Clip, group: range) -> bool:
        """True for the first who asks about a group that goes to the cache instead."""
        token = object()
        return self._seen.get((camera, clip.name, group), lambda: token) is token

    def take(
        self,
        camera: str,
        decoder: ResizingDecoder,
        clip: Clip,
        group: range,
        targets: dict[int, Array],
    ) -> None:
        """Fill in and remove the targets, but for those from a damaged frame on."""
        images = self._group(camera, decoder, clip, group)
        for frame in [frame for frame in targets if frame - group.start < len(images)]:
            if (image := images[frame - group.start]) is None:
                self._reusing.add(camera)
                self._cache(camera).forget((clip.name, group))
                self.take(camera, decoder, clip, group, targets)
                return
            targets.pop(frame)[...] = image
            if camera not in self._reusing:
                images[frame - group.start] = None

    def _group(self, camera: str, decoder: ResizingDecoder, clip: Clip, group: range) -> Group:
        def decode() -> Group:
            return [image for _, image in decoder.decode_group(clip, group, {})]

        return self._cache(camera).get((clip.name, group), decode)

    def _cache(self, camera: str) -> LRUCache[Group]:
        return self._cameras.get(camera) or self._cameras.setdefault(
            camera, LRUCache(_WINDOWS_HELD * self.window, len)
        )


held_frames = Ambient[HeldFrames]("held")
"""Set by the loader for the cameras that its threads read."""


def holder_of(group: range) -> HeldFrames | None:
    """In a block shuffle, the held frames, if this group is worth holding and fits."""
    held = held_frames.get()
    return held if held and 1 < len(group) <= held.window else None
