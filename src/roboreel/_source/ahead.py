"""A camera's frames that will be needed soon, decoded into the cache or into a ring."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.clip import Clip
from roboreel._media.cache.ring import Ring
from roboreel._source.camera import Camera
from roboreel._storage.scattered import scattered_reads


class Wanted(NamedTuple):
    """Rising frames of one clip, and the last turn that needs each.

    Attributes:
        is_lasting: Whether the cache's plan has room for them.
    """

    camera: Camera
    clip: Clip
    frames: Ints
    last_turns: Ints
    is_lasting: bool

    def decoding(self, ring: Ring, now: Callable[[], int]) -> Callable[[], None]:
        """Take room for the frames and ask for their bytes. The result does the rest.

        `now` gives the turn before which no frame is needed any more.
        """
        first, last = (self.clip.group(int(self.frames[end])) for end in (0, -1))
        with scattered_reads():
            self.clip.prefetch(range(first.start, last.stop))
        if self.is_lasting:
            return functools.partial(self._keep, ring, now)
        return functools.partial(self._write, ring, self._reserve(ring, now()))

    def _keep(self, ring: Ring, now: Callable[[], int]) -> None:
        """What the cache turns out to have no room for goes to the ring."""
        group = range(0)
        for place, frame in enumerate(self.frames.tolist()):
            if frame not in group:
                group = self.clip.group(frame)
                if not self.camera.keep_ahead(self.clip, frame, wait=True):
                    rest = self._replace(
                        frames=self.frames[place:], last_turns=self.last_turns[place:]
                    )
                    rest._write(ring, rest._reserve(ring, now()))
                    return

    def _reserve(self, ring: Ring, now: int) -> Ints:
        return ring.reserve(self.camera.tag(self.clip) + self.frames, self.last_turns, now)

    def _write(self, ring: Ring, slots: Ints) -> None:
        tag, decoder = self.camera.tag(self.clip), self.camera.decoder
        pairs = zip(self.frames.tolist(), slots.tolist(), strict=True)
        lacking = {frame: slot for frame, slot in pairs if ring.lacks(slot, tag + frame)}
        targets = dict.fromkeys(lacking, decoder.blank())
        for frame, image in decoder.decode(self.clip, list(lacking), targets) if lacking else ():
            ring.write(lacking[frame], tag + frame, image.data.cast("B"))


def uncached(camera: Camera, positions: Ints, steps: Ints, turns: Ints) -> Iterator[Wanted]:
    """What the cache lacks of these steps of these episodes, which are needed at these turns."""
    for position in np.unique(positions).tolist():
        chosen = positions == position
        clip, shown, slots = camera.look_up(position)
        own = steps[chosen]
        frames, inverse = np.unique(
            shown.start + shown.step * own if isinstance(shown, range) else shown[own],
            return_inverse=True,
        )
        last_turns = np.zeros(len(frames), np.int64)
        np.maximum.at(last_turns, inverse, turns[chosen])
        lacks = np.ones(len(frames), bool) if slots is None else slots.lacks(frames.tolist())
        if np.any(lacks):
            is_lasting = (position, int(own.min())) < camera.kept_until
            yield Wanted(camera, clip, frames[lacks], last_turns[lacks], is_lasting)
