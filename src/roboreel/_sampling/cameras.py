"""A dataset's cameras, set up at their sizes and with their shares of the frame cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import UsageError, suggest
from roboreel._media.cache.frames import FrameCache
from roboreel._media.cache.plan import Demand
from roboreel._media.resize import ResizeMode, Size, parse_image_size
from roboreel._media.video_clip import VideoClip
from roboreel._sampling.base import BLOCK_SAMPLES
from roboreel._source.camera import Camera
from roboreel._source.source import Source

ImageSize = Size | Mapping[str, Size] | None


def open_cameras(
    source: Source, keys: Sequence[str], image_size: ImageSize, mode: ResizeMode, *, cache: bool
) -> dict[str, Camera]:
    sizes = _sizes(source, keys, image_size)
    if not source.num_frames or not keys:
        return {}
    like = int(np.flatnonzero(source.lengths)[0])
    cameras = {key: Camera(source, key, sizes.get(key), mode, like=like) for key in keys}
    if cache:
        _share_cache(source, cameras, like)
    return cameras


def block_steps(source: Source, cameras: Mapping[str, Camera], position: int) -> Ints:
    """The steps at which an episode's blocks start: where every camera is at a keyframe."""
    length = source.length(position)
    if not length:
        return np.empty(0, np.int64)
    can_start = np.ones(length, bool)
    for key in cameras:
        clip, frames = source.clip_frames(key, position)
        if isinstance(clip, VideoClip):
            groups = clip.video.index.group_starts.searchsorted(np.asarray(frames), side="right")
            can_start[1:] &= groups[1:] != groups[:-1]
    candidates = np.flatnonzero(can_start)
    return candidates[np.unique(candidates // BLOCK_SAMPLES, return_index=True)[1]]


def _sizes(
    source: Source, keys: Sequence[str], image_size: ImageSize
) -> dict[str, tuple[int, int]]:
    if image_size is None:
        return {}
    if not isinstance(image_size, Mapping):
        return dict.fromkeys(keys, parse_image_size(image_size))
    if strays := image_size.keys() - {*source.camera_keys, *source.absent}:
        key = min(map(str, strays))
        raise UsageError(
            f"image_size names {key!r}, which is no camera. {suggest(key, source.camera_keys)}"
        )
    return {key: parse_image_size(size) for key, size in image_size.items() if size is not None}


def _share_cache(source: Source, cameras: dict[str, Camera], like: int) -> None:
    demands = {}
    for key, camera in cameras.items():
        decoded_pixels = (
            source.decode_cost(key, like) * camera.stored_spec.height * camera.stored_spec.width
        )
        size = camera.format.nbytes
        demands[key] = Demand(size * source.num_frames, decoded_pixels / size)
    entries = {(root, camera.images) for root in source.roots for camera in cameras.values()}
    cache = FrameCache(entries, demands)
    starts = starts_of(source.lengths)
    for key, camera in cameras.items():
        rows = int(cache.shares[key] * source.num_frames)
        position = run_at(starts, rows)
        camera.uncached_cost = (1 - cache.shares[key]) * source.decode_cost(key, like)
        camera.use_cache(cache, (position, rows - int(starts[position])), cameras)
