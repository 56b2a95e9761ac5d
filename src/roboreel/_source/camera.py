"""One camera's images for a batch of steps: from the cache where it has them, else decoded."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._core.clip import Clip
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.stopwatch import timed
from roboreel._media.cache.frames import BusyError, FrameCache
from roboreel._media.cache.ring import RingReader, first_tag
from roboreel._media.cache.slots import PackedSlotFile, SlotFile
from roboreel._media.resize import Interpolation, ResizeMode
from roboreel._media.resizing_decoder import ResizingDecoder
from roboreel._media.yuv import NotPackableError, may_pack, packed_size
from roboreel._source.source import Source
from roboreel._storage.files import FileChangedError
from roboreel._storage.scattered import scattered_reads

_EPISODES_KEPT = 1 << 17


_Step = tuple[int, int]
"""An episode's position, and a step in it."""


class _Request(NamedTuple):
    """The frames that a batch needs of one clip."""

    clip: Clip
    slots: SlotFile | None
    places: dict[int, int]
    """Where in the batch each frame goes."""


class _Job(NamedTuple):
    """Frames of one group that the cache lacked. Each leaves `targets` once it is filled in."""

    clip: Clip
    group: range
    targets: dict[int, Array]
    step: _Step
    still_slots: SlotFile | None
    """Where to keep it, if the group is one image that the cache holds as it is served."""


class Camera:
    """Thread-safe, and it pickles.

    Attributes:
        share: The part of the steps whose frames the cache keeps: those before `kept_until`.
        rings: Those of the loaders that shuffle this camera's frames through a window.
    """

    def __init__(
        self,
        source: Source,
        key: str,
        size: tuple[int, int] | None = None,
        mode: ResizeMode = "stretch",
        *,
        like: int = 0,
        any_size: bool = True,
        interpolation: Interpolation = "bilinear",
    ) -> None:
        """Without `size` or `any_size`, all images must be as large as episode `like`'s."""
        self.source, self.key, self.interpolation = source, key, interpolation
        with scattered_reads():
            self.stored_spec = source.frame_spec(key, like)
        self.decoder = ResizingDecoder(
            self.stored_spec,
            source.label(like),
            size,
            mode,
            any_size=any_size,
            interpolation=interpolation,
        )
        self.format, self.images = self.decoder.format, self.decoder.name
        self.cache: FrameCache | None = None
        self.share, self.kept_until = 0.0, (0, 0)
        self.rings: tuple[RingReader, ...] = ()
        self._like = like
        self._unpackable: set[str] = set()
        self._peers: Mapping[str, Camera] = {}
        self._known: dict[int, tuple[Clip, range | Ints, SlotFile | None]] = {}
        self._slot_files: dict[str, SlotFile] = {}

    @functools.cached_property
    def decode_cost(self) -> float:
        """About how many images must be decoded to get one at random."""
        with scattered_reads():
            return self.source.decode_cost(self.key, self._like)

    @functools.cached_property
    def cached_bytes(self) -> int:
        """What a frame takes in the cache."""
        is_packed = self.format == self.stored_spec and may_pack(
            self.source.clip_frames(self.key, self._like).clip, self.format
        )
        return packed_size(self.format) if is_packed else self.format.nbytes

    def use_cache(self, cache: FrameCache, peers: Mapping[str, Camera]) -> None:
        self.cache, self._peers = cache, weakref.WeakValueDictionary(peers)

    def keep(self, share: float) -> None:
        starts, rows = starts_of(self.source.lengths), int(share * self.source.num_frames)
        position = run_at(starts, rows)
        self.share, self.kept_until = share, (position, rows - int(starts[position]))

    def slot_files(self) -> Iterator[Path]:
        """Those of the last episodes first, since the first are kept."""
        for position in reversed(np.flatnonzero(self.source.lengths).tolist()):
            if (slots := self.look_up(position)[2]) is not None:
                yield Path(slots.path)

    def tag(self, clip: Clip) -> int:
        """What a ring knows a clip's frame 0 by."""
        return first_tag(f"{clip.name}\0{clip.version}\0{self.images}")

    def read(self, positions: Sequence[int], steps: Sequence[int]) -> Array:
        """The images of these steps of these episodes: [count, channels, height, width]."""
        out = np.empty((len(steps), *self.format.planar_shape), self.format.dtype)
        self.fill(out, range(len(steps)), positions, steps)
        return out

    def fill(
        self, out: Array, rows: Sequence[int], positions: Sequence[int], steps: Sequence[int]
    ) -> None:
        """`read` into these rows of `out`, which is contiguous."""
        requests: dict[str, _Request] = {}
        repeats, jobs = [], list[_Job]()
        for place, position in enumerate(positions):
            clip, frames, slots = self._known.get(position) or self.look_up(position)
            if (request := requests.get(clip.name)) is None:
                request = requests[clip.name] = _Request(clip, slots, {})
            if (first := request.places.setdefault(int(frames[steps[place]]), place)) != place:
                repeats.append((place, first))
        for clip, slots, places in requests.values():
            if not (missing := self._read_stored(clip, slots, places, out, rows)):
                continue
            for group, wanted in self._by_group(clip, missing, positions):
                first = missing[wanted[0]]
                targets = {frame: out[rows[missing[frame]]] for frame in wanted}
                step = positions[first], steps[first]
                is_still = len(group) == 1 and type(slots) is SlotFile and step < self.kept_until
                jobs.append(_Job(clip, group, targets, step, slots if is_still else None))
                clip.prefetch(group)
        with timed("decode"):
            for job in [job for job in jobs if not self._produce(job, wait=False)]:
                self._produce(job, wait=True)
            self._store_stills(jobs)
        for place, first in repeats:
            out[rows[place]] = out[rows[first]]

    def _read_stored(
        self,
        clip: Clip,
        slots: SlotFile | None,
        places: Mapping[int, int],
        out: Array,
        rows: Sequence[int],
    ) -> Mapping[int, int]:
        """Returns the frames that are stored nowhere. The likelier place is tried first."""
        if slots is not None and self.share == 1:
            places, slots = slots.read_batch(places, out, rows), None
        for ring in self.rings:
            places = places and ring.read_batch(self.tag(clip), places, out, rows)
        return slots.read_batch(places, out, rows) if slots and places else places

    def _by_group(
        self, clip: Clip, places: Mapping[int, int], positions: Sequence[int]
    ) -> list[tuple[range, list[int]]]:
        """Where groups are not kept, an episode's unbroken run of frames counts as one."""
        joins = self.cache is None
        groups: list[tuple[range, list[int]]] = []
        last = None
        for frame in sorted(places):
            position = positions[places[frame]]
            if joins and (position, frame - 1) == last:
                group, wanted = groups[-1]
                groups[-1] = range(group.start, max(group.stop, frame + 1)), wanted
            elif not groups or frame not in groups[-1][0]:
                groups.append((clip.group(frame), []))
            groups[-1][1].append(frame)
            last = position, frame
        return groups

    def _produce(self, job: _Job, *, wait: bool) -> bool:
        """False if someone else is decoding the group, and it was not to `wait`."""
        clip, group, targets, step, still_slots = job
        is_claimed = still_slots is None and step < self.kept_until
        try:
            is_stored = is_claimed and self._store(clip, group, targets, wait=wait)
            for _ in self.decoder.decode(clip, list(targets), targets) if targets else ():
                pass
            if is_stored or still_slots is not None:
                self._keep_companions(clip, group)
        except BusyError:
            return False
        except FileChangedError:
            raise
        except DataError as error:
            raise error.at(f"{self.source.label(step[0])}, {self.key}", LEAVE_OUT) from error
        return True

    def _store_stills(self, jobs: Sequence[_Job]) -> None:
        stills = [
            (job.still_slots, frame, image)
            for job in jobs
            if job.still_slots is not None
            for frame, image in job.targets.items()
        ]
        if stills and self.cache is not None:
            self.cache.store_stills(stills)

    def _keep_companions(self, clip: Clip, group: range) -> None:
        for key, other, frame in clip.companions(group):
            peer = self._peers.get(key)
            if peer is not None and peer.share == 1:
                peer.keep_ahead(other, frame)

    def keep_ahead(self, clip: Clip, frame: int, *, wait: bool = False) -> bool:
        """Cache the group of a frame that nobody has asked for yet. False if there is no room."""
        targets = {frame: self.decoder.blank()}
        try:
            self._store(clip, clip.group(frame), targets, wait=wait)
        except BusyError:
            return True
        return not targets

    def _store(self, clip: Clip, group: range, targets: dict[int, Array], *, wait: bool) -> bool:
        """As `FrameCache.fill`."""
        if self.cache is None or (slots := self._slots(clip)) is None:
            return False
        is_packed = isinstance(slots, PackedSlotFile)
        decode = self.decoder.pack_group if is_packed else self.decoder.decode_group
        try:
            return self.cache.fill(slots, group, targets, decode(clip, group, targets), wait=wait)
        except NotPackableError:
            self._unpackable.add(clip.name)
            self._forget()
            return self._store(clip, group, targets, wait=wait)

    def _slots(self, clip: Clip) -> SlotFile | None:
        if self.cache is None:
            return None
        if (slots := self._slot_files.get(clip.name)) is None:
            is_packed = clip.name not in self._unpackable and may_pack(clip, self.format)
            slots = self.cache.slots(clip, self.decoder, is_packed=is_packed)
            self._slot_files[clip.name] = slots
        return slots

    def _forget(self) -> None:
        self._slot_files.clear()
        self._known.clear()

    def look_up(self, position: int) -> tuple[Clip, range | Ints, SlotFile | None]:
        if (found := self._known.get(position)) is not None:
            return found
        if len(self._known) >= _EPISODES_KEPT:
            self._forget()
        clip, frames = self.source.clip_frames(self.key, position)
        found = self._known[position] = clip, frames, self._slots(clip)
        return found

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}, "_slot_files": {}, "_peers": dict(self._peers)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _peers=weakref.WeakValueDictionary(state["_peers"]))


def read_episode(source: Source, key: str, position: int) -> Array:
    """All of one episode's images, uncached: [length, channels, height, width]."""
    length = source.length(position)
    return Camera(source, key, like=position).read([position] * length, range(length))
