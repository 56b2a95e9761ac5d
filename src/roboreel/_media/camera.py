"""One camera's pictures for a batch of steps: from the cache where it has them, else decoded."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from roboreel._media.buffers import BufferPool
from roboreel._media.cache.frames import BusyError, FrameCache, Store
from roboreel._media.cache.slots import SlotFile
from roboreel._media.held import Group, HeldFrames, held_frames
from roboreel._media.resize import ResizeMode, fit, size_of
from roboreel._model.arrays import Array
from roboreel._model.clip import Clip, Footage, Picture, Workspace
from roboreel._model.errors import LEAVE_OUT, DataError
from roboreel._model.source import Source
from roboreel._model.threads import checkpoint
from roboreel._storage.files import FileChangedError

_EPISODES_KEPT = 1 << 17
_LONG_GROUP = 8
"""Frames. Shorter groups keep all threads busy without being prepared."""


@dataclass(slots=True)
class _Request:
    """The frames that a batch needs of one clip."""

    clip: Clip
    slots: SlotFile | None
    places: dict[int, int] = field(default_factory=dict)
    """Where in the batch each frame goes."""


class Camera:
    """Thread-safe, and it pickles. Each thread keeps decoders of its own."""

    def __init__(
        self,
        source: Source,
        key: str,
        size: tuple[int, int] | None = None,
        mode: ResizeMode = "stretch",
        *,
        like: int = 0,
        any_size: bool = True,
    ) -> None:
        """Without `size` or `any_size`, all pictures must be as large as episode `like`'s."""
        self.source, self.key, self._mode = source, key, mode
        self._resizes, self._like = size is not None and any_size, like
        self.stored_format = self.format = source.picture_format(key, like)
        self.pictures = "full size"
        if size is not None:
            self.format = self.format._replace(height=size[0], width=size[1])
            self.pictures = f"{size[0]}x{size[1]} {mode}"
        self._cache: FrameCache | None = None
        self._kept_until = (0, 0)
        self.uncached_cost = 0.0
        self._peers: Mapping[str, Camera] = {}
        self._start_afresh()

    def use_cache(
        self, cache: FrameCache, until: tuple[int, int], peers: Mapping[str, Camera]
    ) -> None:
        """Keep the frames of all steps before (position, step) `until`."""
        self._cache, self._kept_until = cache, until
        self._peers = weakref.WeakValueDictionary(peers)

    def read(self, positions: Sequence[int], steps: Sequence[int]) -> Array:
        """The pictures of these steps of these episodes: [count, channels, height, width]."""
        try:
            return self._read(positions, steps)
        except FileChangedError:
            self._known.clear()
            for position in set(positions):
                self.source.footage(self.key, position, refresh=True)
            return self._read(positions, steps)

    def prepare(self, positions: Sequence[int], steps: Sequence[int]) -> None:
        """Decode the long groups that these steps need, unless another thread is doing so."""
        for position, step in zip(positions, steps, strict=True):
            (clip, frames), _ = self._known.get(position) or self._look_up(position)
            group = clip.group(int(frames[step]))
            if len(group) < _LONG_GROUP or (held := _holder(group)) is None:
                continue
            if (position, step) >= self._kept_until:
                held.prepare(self.key, (clip.name, group), partial(self._decode, clip, group))
            elif held.is_new((self.key, clip.name, group)):
                self._keep_ahead(clip, group.start)

    def _decode(self, clip: Clip, group: range) -> Group:
        """A group's pictures, up to the first that is damaged."""
        pictures: Group = []
        with contextlib.suppress(DataError):
            for _, picture in clip.decode(group, self._workspace()):
                self._fit(picture, target := np.empty(self.format.planar_shape, self.format.dtype))
                pictures.append(target)
        return pictures

    def _read(self, positions: Sequence[int], steps: Sequence[int]) -> Array:
        out = self._buffers.empty((len(steps), *self.format.planar_shape), self.format.dtype)
        requests: dict[str, _Request] = {}
        repeats = []
        for place, (position, step) in enumerate(zip(positions, steps, strict=True)):
            (clip, frames), slots = self._known.get(position) or self._look_up(position)
            if (request := requests.get(clip.name)) is None:
                request = requests[clip.name] = _Request(clip, slots)
            if (first := request.places.setdefault(int(frames[step]), place)) != place:
                repeats.append((place, first))

        jobs, busy = [], []
        for request in requests.values():
            missing = self._from_cache(request, request.places, out)
            for group, wanted in self._by_group(request, missing, positions):
                place = request.places[wanted[0]]
                jobs.append((request, group, wanted, (positions[place], steps[place]), out))
                request.clip.prefetch(group)
        for job in jobs:
            try:
                self._produce(*job, wait=False)
            except BusyError:
                busy.append(job)
        for job in busy:
            self._produce(*job, wait=True)
        for place, first in repeats:
            out[place] = out[first]
        return out

    def _by_group(
        self, request: _Request, frames: list[int], positions: Sequence[int]
    ) -> list[tuple[range, list[int]]]:
        """Where groups are not kept, an episode's unbroken run of frames counts as one."""
        joins = bool(frames) and self._cache is None and held_frames.get() is None
        groups: list[tuple[range, list[int]]] = []
        last = None
        for frame in sorted(frames):
            position = positions[request.places[frame]]
            if joins and (position, frame - 1) == last:
                group, wanted = groups[-1]
                groups[-1] = range(group.start, max(group.stop, frame + 1)), wanted
            elif not groups or frame not in groups[-1][0]:
                groups.append((request.clip.group(frame), []))
            groups[-1][1].append(frame)
            last = position, frame
        return groups

    def _look_up(self, position: int) -> tuple[Footage, SlotFile | None]:
        if len(self._known) >= _EPISODES_KEPT:
            self._known.clear()
        footage = self.source.footage(self.key, position)
        found = self._known[position] = footage, self._slots(footage.clip)
        return found

    def _slots(self, clip: Clip) -> SlotFile | None:
        if self._cache is None:
            return None
        return self._cache.slots(clip, self.pictures, self.format)

    def _from_cache(self, request: _Request, frames: Iterable[int], out: Array) -> list[int]:
        """Fill in what the cache has of `frames`, and return the rest."""
        if request.slots is None:
            return list(frames)
        memory = out.data.cast("B")
        size = out.strides[0]
        places = request.places
        return request.slots.read(
            [(frame, memory[places[frame] * size : (places[frame] + 1) * size]) for frame in frames]
        )

    def _produce(
        self,
        request: _Request,
        group: range,
        wanted: list[int],
        step: tuple[int, int],
        out: Array,
        *,
        wait: bool,
    ) -> None:
        try:
            if self._cache is not None and request.slots is not None and step < self._kept_until:
                with self._cache.claim(request.slots, group, wait=wait):
                    wanted = self._from_cache(request, wanted, out)
                    if wanted and (stored := self._keep(request, group, out)):
                        wanted = [frame for frame in wanted if frame not in stored]
                        self._keep_companions(request.clip, group)
            if wanted and (held := _holder(group)):
                name, decode = (
                    (request.clip.name, group),
                    partial(self._decode, request.clip, group),
                )
                pictures = held.take(self.key, name, decode, [f - group.start for f in wanted])
                for frame, picture in zip(wanted, pictures, strict=False):
                    out[request.places[frame]] = picture
                wanted = wanted[len(pictures) :]
            if wanted:
                for frame, picture in request.clip.decode(wanted, self._workspace()):
                    self._fit(picture, out[request.places[frame]])
        except FileChangedError:
            raise
        except DataError as error:
            raise error.at(f"{self.source.label(step[0])}, {self.key}", LEAVE_OUT) from error

    def _keep(self, request: _Request, group: range, out: Array) -> set[int]:
        """Decode a whole group into the cache, and the batch's frames into `out` on the way."""
        assert self._cache is not None
        assert request.slots is not None
        with self._cache.storing(request.slots, group) as store:
            return set(self._store_group(request, group, out, store)) if store else set()

    def _store_group(
        self, request: _Request, group: range, out: Array, store: Store
    ) -> Iterator[int]:
        spare = np.empty_like(out, shape=self.format.planar_shape)
        # A damaged frame is an error for those who ask for it, not for its neighbours.
        with contextlib.suppress(DataError):
            for frame, picture in request.clip.decode(group, self._workspace()):
                checkpoint()
                target = out[request.places[frame]] if frame in request.places else spare
                self._fit(picture, target)
                store(frame, target.data.cast("B"))
                yield frame

    def _keep_companions(self, clip: Clip, group: range) -> None:
        for key, other, frame in clip.companions(group):
            peer = self._peers.get(key)
            if peer is not None and self._cache is not None and self._cache.shares[key] == 1:
                peer._keep_ahead(other, frame)

    def _keep_ahead(self, clip: Clip, frame: int) -> None:
        """Cache the group of a frame that nobody has asked for yet, while it is at hand."""
        slots, group = self._slots(clip), clip.group(frame)
        if self._cache is None or slots is None:
            return
        out = np.empty((1, *self.format.planar_shape), self.format.dtype)
        request = _Request(clip, slots, {frame: 0})
        with contextlib.suppress(BusyError), self._cache.claim(slots, group, wait=False):
            if self._from_cache(request, [frame], out):
                self._keep(request, group, out)

    def _fit(self, picture: Picture, target: Array) -> None:
        kind = (
            (picture.shape[2], picture.dtype) if isinstance(picture, np.ndarray) else (3, np.uint8)
        )
        if kind != (len(target), target.dtype):
            raise DataError(
                f"a picture has {kind[0]} channels of {np.dtype(kind[1])}, but those of "
                f"{self.source.label(self._like)} have {len(target)} of {target.dtype}.",
                "picture-format",
            )
        if not self._resizes and (size := size_of(picture)) != (expected := self.stored_format[:2]):
            raise DataError(
                f"a picture is {size[0]}x{size[1]}, but those of {self.source.label(self._like)} "
                f"are {expected[0]}x{expected[1]}. Set image_size to give them one size.",
                "picture-size",
            )
        fit(picture, target, self._mode)

    def _workspace(self) -> Workspace:
        return vars(self._local)

    def _start_afresh(self) -> None:
        self._known: dict[int, tuple[Footage, SlotFile | None]] = {}
        self._local = threading.local()
        self._buffers = BufferPool()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_known": None,
            "_local": None,
            "_buffers": None,
            "_peers": dict(self._peers),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _peers=weakref.WeakValueDictionary(state["_peers"]))
        self._start_afresh()


def _holder(group: range) -> HeldFrames | None:
    """In a block shuffle, the held frames, if this group is worth holding and fits."""
    held = held_frames.get()
    return held if held and 1 < len(group) <= held.window else None


def read_episode(source: Source, key: str, position: int) -> Array:
    """All of one episode's pictures, uncached: [length, channels, height, width]."""
    length = source.length(position)
    return Camera(source, key, like=position).read([position] * length, range(length))
