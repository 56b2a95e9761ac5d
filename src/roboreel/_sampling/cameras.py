"""A dataset's cameras, set up at their sizes and with their shares of the frame cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from roboreel._core.arguments import require_choice
from roboreel._core.errors import UsageError, located, suggest
from roboreel._media.cache.frames import FrameCache
from roboreel._media.resize import INTERPOLATIONS, Interpolation, ResizeMode, Size, parse_image_size
from roboreel._sampling.caching import CachePlan, CameraSet
from roboreel._source.camera import Camera
from roboreel._source.source import Source
from roboreel.transforms import Normalize
from roboreel.transforms._groups import without
from roboreel.transforms._pipeline import ImagePipeline

ImageSize = Size | Mapping[str, Size] | None
Interpolations = Interpolation | Mapping[str, Interpolation]
ImageTransforms = Any
"""A list of image transforms, or a dict of such lists by camera."""
T = TypeVar("T")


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
