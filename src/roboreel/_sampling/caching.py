"""One plan for the frame cache, over all the cameras of a dataset or mixture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from roboreel._media.cache.plan import Demand, Room, find_room, report, share_out
from roboreel._source.camera import Camera


class CameraSet(NamedTuple):
    """The cameras of one dataset.

    Attributes:
        history: The most frames that a sample takes of one of them.
        repeats: How often an epoch has each sample, on average.
    """

    cameras: Mapping[str, Camera]
    history: int = 1
    repeats: float = 1.0


class CachePlan:
    """The cached cameras among these, and what each would like to keep."""

    def __init__(self, sets: Iterable[CameraSet]) -> None:
        repeats: dict[Camera, float] = {}
        for each in sets:
            for camera in each.cameras.values():
                repeats[camera] = repeats.get(camera, 0.0) + each.repeats
        self._demands = {
            camera: _demand(camera, count) for camera, count in repeats.items() if camera.cache
        }
        self._caches = list({camera.cache: None for camera in self._demands if camera.cache})
        self.need = sum(demand.size for demand in self._demands.values())
        self.home = self._caches[0].home if self._caches else None

    def make(self, *, is_urgent: bool = False) -> Room:
        """Find room, and give all of it to lasting frames. An urgent plan is a loader's."""
        is_news = not is_urgent or not all(cache.room.is_final for cache in self._caches)
        room = self.find_room(self.need, is_urgent=is_urgent)
        self.apply(room, room.free - room.rings)
        if self.home and is_news and room.is_final and not self._caches[0].has_failed:
            report(self.home, room, self.need)
        return room

    def find_room(self, need: int, *, is_urgent: bool) -> Room:
        if self.home is not None:
            entries = {entry for cache in self._caches for entry in cache.entries}
            with self._caches[0].tolerating():
                return find_room(self.home, entries, need, is_urgent=is_urgent)
        return Room()

    def apply(self, room: Room, lasting: int) -> None:
        """Share out `lasting` bytes."""
        shares = share_out(list(self._demands.values()), lasting)
        for camera, share in zip(self._demands, shares, strict=True):
            camera.keep(share)
        for cache in self._caches:
            cache.room = room

    def spare_files(self) -> Iterator[Path]:
        """Slot files that a ring may take the place of, the least wanted first."""
        for camera in sorted(self._demands, key=lambda camera: camera.share):
            yield from camera.slot_files()


def _demand(camera: Camera, repeats: float) -> Demand:
    size, stored = camera.cached_bytes, camera.stored_spec
    decoded_pixels = camera.decode_cost * stored.height * stored.width
    return Demand(size * camera.source.num_frames, repeats * decoded_pixels / size)
