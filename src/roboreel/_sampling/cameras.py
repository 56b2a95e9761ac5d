"""A dataset's cameras, set up at their sizes and with their shares of the frame cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from roboreel._core.arrays import Ints, run_at, steps_of
from roboreel._core.errors import UsageError, located, require_choice, suggest
from roboreel._media.cache.frames import FrameCache
from roboreel._media.resize import INTERPOLATIONS, Interpolation, ResizeMode, Size, parse_image_size
from roboreel._sampling.base import BLOCK_SAMPLES
from roboreel._sampling.caching import CachePlan, CameraSet
from roboreel._source.camera import Camera
from roboreel._source.source import Source
from roboreel._storage.scattered import scattered_reads
from roboreel.transforms import Normalize
from roboreel.transforms._groups import without
from roboreel.transforms._pipeline import ImagePipeline

ImageSize = Size | Mapping[str, Size] | None
Interpolations = Interpolation | Mapping[str, Interpolation]
ImageTransforms = Any
"""A list of image transforms, or a dict of such lists by camera."""
T = TypeVar("T")

_MOST_BLOCKS = 80
"""In a rolling window, unless episodes are shorter."""


def open_cameras(
    source: Source,
    keys: Sequence[str],
    image_size: ImageSize,
    mode: ResizeMode,
    interpolation: Interpolations,
    *,
    cache: bool,
) -> dict[str, Camera]:
    sizes = _by_camera("image_size", image_size, parse_image_size, source, keys)
    filters = _by_camera("interpolation", interpolation, _interpolation, source, keys)
    if not source.num_frames or not keys:
        return {}
    like = int(np.flatnonzero(source.lengths)[0])
    cameras = {
        key: Camera(
            source, key, sizes.get(key), mode, like=like, interpolation=filters.get(key, "bilinear")
        )
        for key in keys
    }
    if cache:
        shared = FrameCache({(root, c.images) for root in source.roots for c in cameras.values()})
        for camera in cameras.values():
            camera.use_cache(shared, cameras)
        CachePlan([CameraSet(cameras)]).make()
    return cameras


def block_steps(source: Source, cameras: Mapping[str, Camera], position: int) -> Ints:
    """The steps at which an episode's blocks start: where every camera is at a keyframe."""
    length = source.length(position)
    if not length:
        return np.empty(0, np.int64)
    can_start = np.ones(length, bool)
    for key in cameras:
        with scattered_reads():
            clip, frames = source.clip_frames(key, position)
            keyframes = clip.keyframes()
        if keyframes is not None:
            groups = keyframes.searchsorted(np.asarray(frames), side="right")
            can_start[1:] &= groups[1:] != groups[:-1]
    candidates = np.flatnonzero(can_start)
    return candidates[np.unique(candidates // BLOCK_SAMPLES, return_index=True)[1]]


def rolling_starts(
    starts: Ints, episodes: Ints, cameras: Mapping[str, Camera], reach: int, window: int
) -> Ints:
    """Blocks for a rolling window, from those that `starts` and the `episodes`' starts bound.

    Long ones are cut, so that many fit the window. Short ones are joined, so that files are read
    in long pieces. A history that has a `reach` into the next block decodes a GOP of that too, so
    then blocks are several GOPs long.
    """
    group = round(2 * max((camera.decode_cost for camera in cameras.values()), default=0))
    lengths = np.diff(starts, append=episodes[-1])
    counts = -(-lengths // max(window // 16, 2 * group, 2 * BLOCK_SAMPLES))
    starts = starts.repeat(counts) + steps_of(counts) * (lengths // counts).repeat(counts)
    least = max(1, window // _MOST_BLOCKS, min(window // 8, 4 * (group + reach)) * bool(reach))
    firsts = episodes[run_at(episodes, starts)]
    kept: Ints = starts[np.unique(firsts + (starts - firsts) // least, return_index=True)[1]]
    return kept


def image_pipelines(
    source: Source, cameras: Mapping[str, Camera], given: ImageTransforms
) -> dict[str, ImagePipeline]:
    """A list for all cameras is about colour, so its `Normalize` spares depth."""
    chains, pipelines = _by_camera("image_transforms", given, _chain, source, list(cameras)), {}
    for key, camera in cameras.items():
        steps = chains.get(key, [])
        if not camera.format.is_colour and not isinstance(given, Mapping):
            steps = without(steps, Normalize)
        if steps:
            with located(f"image_transforms, {key}"):
                pipelines[key] = ImagePipeline(steps, key, camera.format)
    return pipelines


def _chain(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _interpolation(given: Interpolation) -> Interpolation:
    require_choice("interpolation", given, INTERPOLATIONS)
    return given


def _by_camera(
    option: str, given: Any, parse: Callable[[Any], T], source: Source, keys: Sequence[str]
) -> dict[str, T]:
    """An option that is one value for all cameras, or a dict of values."""
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(keys, parse(given))
    if strays := given.keys() - {*source.camera_keys, *source.absent}:
        key = min(map(str, strays))
        raise UsageError(
            f"{option} names {key!r}, which is no camera. {suggest(key, source.camera_keys)}"
        )
    return {key: parse(value) for key, value in given.items() if value is not None}
