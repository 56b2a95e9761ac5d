"""One camera's images for a batch of steps: from the cache where it has them, else decoded."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.clip import Clip
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.stopwatch import timed
from roboreel._media.cache.frames import BusyError, FrameCache
from roboreel._media.cache.slots import SlotFile
from roboreel._media.held import held_frames, holder_of
from roboreel._media.resize import Interpolation, ResizeMode
from roboreel._media.resizing_decoder import ResizingDecoder
from roboreel._source.source import Source
from roboreel._storage.files import FileChangedError

_EPISODES_KEPT = 1 << 17
_LONG_GROUP = 8
"""Frames. Shorter groups keep all threads busy without being prepared."""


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
    slots: SlotFile | None
    group: range
    targets: dict[int, Array]
    step: _Step


class Camera:
    """Thread-safe, and it pickles."""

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
        self.stored_spec = source.frame_spec(key, like)
        self._decoder = ResizingDecoder(
            self.stored_spec,
            source.label(like),
            size,
            mode,
            any_size=any_size,
            interpolation=interpolation,
        )
        self.format, self.images = self._decoder.format, self._decoder.name
        self.uncached_cost = 0.0
        self._cache: FrameCache | None = None
        self._kept_until = (0, 0)
        self._peers: Mapping[str, Camera] = {}
        self._known: dict[int, tuple[Clip, range | Ints, SlotFile | None]] = {}

    def use_cache(self, cache: FrameCache, until: _Step, peers: Mapping[str, Camera]) -> None:
        """Keep the frames of all steps before `until`."""
        self._cache, self._kept_until = cache, until
        self._peers = weakref.WeakValueDictionary(peers)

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
            clip, frames, slots = self._known.get(position) or self._look_up(position)
            if (request := requests.get(clip.name)) is None:
                request = requests[clip.name] = _Request(clip, slots, {})
            if (first := request.places.setdefault(int(frames[steps[place]]), place)) != place:
                repeats.append((place, first))
        for clip, slots, places in requests.values():
            if not (missing := places if slots is None else slots.read_batch(places, out, rows)):
                continue
            for group, wanted in self._by_group(clip, missing, positions):
                first = missing[wanted[0]]
                targets = {frame: out[rows[missing[frame]]] for frame in wanted}
                jobs.append(_Job(clip, slots, group, targets, (positions[first], steps[first])))
                clip.prefetch(group)
        with timed("decode"):
            for job in [job for job in jobs if not self._produce(job, wait=False)]:
                self._produce(job, wait=True)
        for place, first in repeats:
            out[rows[place]] = out[rows[first]]

    def prepare(self, positions: Sequence[int], steps: Sequence[int]) -> None:
        """Decode the long groups that these steps need, unless another thread is doing so."""
        for position, step in zip(positions, steps, strict=True):
            clip, frames, _ = self._known.get(position) or self._look_up(position)
            group = clip.group(int(frames[step]))
            if len(group) < _LONG_GROUP or (held := holder_of(group)) is None:
                continue
            if (position, step) >= self._kept_until:
                held.prepare(self.key, self._decoder, clip, group)
            elif held.is_new(self.key, clip, group):
                self._keep_ahead(clip, group.start)

    def _by_group(
        self, clip: Clip, places: Mapping[int, int], positions: Sequence[int]
    ) -> list[tuple[range, list[int]]]:
        """Where groups are not kept, an episode's unbroken run of frames counts as one."""
        joins = self._cache is None and held_frames.get() is None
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
        clip, slots, group, targets, step = job
        try:
            if self._cache is not None and slots is not None and step < self._kept_until:
                images = self._decoder.decode_group(clip, group, targets)
                if self._cache.fill(slots, group, targets, images, wait=wait):
                    self._keep_companions(clip, group)
            if targets and (held := holder_of(group)):
                held.take(self.key, self._decoder, clip, group, targets)
            for _ in self._decoder.decode(clip, list(targets), targets) if targets else ():
                pass
        except BusyError:
            return False
        except FileChangedError:
            raise
        except DataError as error:
            raise error.at(f"{self.source.label(step[0])}, {self.key}", LEAVE_OUT) from error
        return True

    def _keep_companions(self, clip: Clip, group: range) -> None:
        for key, other, frame in clip.companions(group):
            peer = self._peers.get(key)
            if peer is not None and self._cache is not None and self._cache.shares[key] == 1:
                peer._keep_ahead(other, frame)

    def _keep_ahead(self, clip: Clip, frame: int) -> None:
        """Cache the group of a frame that nobody has asked for yet, while it is at hand."""
        if self._cache is None:
            return
        slots, group = self._cache.slots(clip, self.images, self.format), clip.group(frame)
        targets = {frame: self._decoder.blank()}
        images = self._decoder.decode_group(clip, group, targets)
        with contextlib.suppress(BusyError):
            self._cache.fill(slots, group, targets, images, wait=False)

    def _look_up(self, position: int) -> tuple[Clip, range | Ints, SlotFile | None]:
        if len(self._known) >= _EPISODES_KEPT:
            self._known.clear()
        clip, frames = self.source.clip_frames(self.key, position)
        slots = self._cache.slots(clip, self.images, self.format) if self._cache else None
        found = self._known[position] = clip, frames, slots
        return found

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}, "_peers": dict(self._peers)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _peers=weakref.WeakValueDictionary(state["_peers"]))


def read_episode(source: Source, key: str, position: int) -> Array:
    """All of one episode's images, uncached: [length, channels, height, width]."""
    length = source.length(position)
    return Camera(source, key, like=position).read([position] * length, range(length))
