"""Carrying one camera over: by copying its packets or images where that is possible."""

from __future__ import annotations

import dataclasses
import io
import math
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError, UsageError
from roboreel._core.threads import checkpoint
from roboreel._formats.lerobot.features import declare_depth, depth_flags
from roboreel._formats.lerobot.writing.features import encoding_of, with_video_info
from roboreel._media.container import VideoFile
from roboreel._media.depth import DepthCoding, convert_depth
from roboreel._media.encoder import Encoder
from roboreel._media.remux import Cut, cut, join
from roboreel._media.stills import encode_still, is_intact
from roboreel._media.video_clip import VideoClip
from roboreel._source.camera import Camera
from roboreel._source.source import Source
from roboreel._statistics.pixels import PixelSummary
from roboreel._tools.convert.options import Conversion

_IN_MP4 = ("av1", "h264", "hevc", "mpeg4", "vp9")
_FRAMES_AT_ONCE = 16
_MEASURED_FRAMES = 100
"""Of a camera about this many are decoded for its statistics, and one an episode at least."""
_FAITHFUL_CRF = 18
"""For an episode that has to be encoded again though nobody asked for that."""


class Carried(NamedTuple):
    content: Path | bytes
    """An MP4 file, or encoded images of these `sizes` end to end."""
    pixels: PixelSummary
    is_reencoded: bool = False
    sizes: Sequence[int] = ()

    def file_in(self, scratch: str) -> Path:
        if isinstance(self.content, Path):
            return self.content
        (path := Path(scratch) / uuid.uuid4().hex).write_bytes(self.content)
        return path


class Transcoder:
    def __init__(self, source: Source, key: str, conversion: Conversion) -> None:
        self._source, self.key = source, key
        self._camera = Camera(source, key, conversion.image_size, conversion.resize)
        self._is_resized = conversion.image_size is not None
        found = self._camera.format
        feature = dataclasses.replace(source.features[key], shape=found.shape)
        if not found.is_colour and feature.unit is None:
            raise UsageError(
                f"{key} has {found.channels} channels of {found.dtype}, which a LeRobot camera"
                f" cannot hold. Leave it out with --drop-keys {key}."
            )
        self.is_video = feature.dtype == "video" or (bool(conversion.encoding) and found.is_colour)
        self.is_asked = self.is_video and (
            self._is_resized or (bool(conversion.encoding) and found.is_colour)
        )
        """Whether the options call for encoding every episode."""
        self._share = _MEASURED_FRAMES / source.num_frames
        info = dict(feature.info) | depth_flags(feature)
        if isinstance(clip := source.clip_frames(key, 0).clip, VideoClip):
            info["video.codec"] = clip.video.index.codec.name
            if clip.depth and (coding := _covering(source, key, clip.depth)) != clip.depth:
                info |= declare_depth(coding)
        self.feature = dataclasses.replace(
            feature, dtype="video" if self.is_video else "image", info=info
        )
        if self.is_video:
            settings = conversion.encoding if self.is_asked else {"crf": _FAITHFUL_CRF}
            self._encoding = encoding_of(key, self.feature, **settings)
            self.feature = with_video_info(
                self.feature, source.fps, self._encoding if self.is_asked else None
            )

    def carry(self, position: int, scratch: str | None) -> Carried:
        """One episode as a file in `scratch`; or, with none, as bytes."""
        if scratch is None:
            with tempfile.TemporaryDirectory(prefix="roboreel-") as folder:
                carried = self.carry(position, folder)
                return carried._replace(content=Path(str(carried.content)).read_bytes())
        path, pixels = Path(scratch) / uuid.uuid4().hex, self._measure(position)
        steps = range(self._source.length(position))
        if not self.is_video:
            with path.open("wb") as file:
                return Carried(
                    path, pixels, sizes=list(map(file.write, self._stills(position, steps)))
                )
        if (packets := self._cut(position)) is not None:
            self._copy(position, packets, path)
            return Carried(path, pixels)
        encoder = Encoder(path, self._encoding, self._source.fps, *self.feature.shape[:2])
        unit = self.feature.unit
        try:
            for image in self._images(position, steps):
                encoder.add(
                    convert_depth(image, unit, "m") if unit else np.ascontiguousarray(image)
                )
            encoder.finish()
        finally:
            encoder.abandon()
        return Carried(path, pixels, is_reencoded=True)

    def _copy(self, position: int, packets: Cut, path: Path) -> None:
        video, fps = packets.video, self._source.fps
        if isinstance(video, VideoFile) and _is_regular(video, len(packets.packets), fps):
            with video.file.open() as original, path.open("wb") as copy:
                shutil.copyfileobj(original, copy, 1 << 20)
            return
        try:
            join(path, [packets], fps)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise DataError(
                f"{self._source.label(position)}, {self.key}: the packets of {video.label} cannot "
                f"be copied to MP4 ({error.strerror}). Encode them again with --codec.",
                "undecodable",
            ) from error

    def _stills(self, position: int, steps: range) -> Iterator[bytes]:
        """A stored JPEG or PNG is taken as it is."""
        clip, frames = self._source.clip_frames(self.key, position)
        for step in steps:
            stored = None if self._is_resized else clip.encoded(int(frames[step]))
            if stored and self._is_plain(stored) and is_intact(stored):
                yield stored
            else:
                yield encode_still(self._compact(*self._images(position, [step])))

    def _cut(self, position: int) -> Cut | None:
        clip, frames = self._source.clip_frames(self.key, position)
        if self.is_asked or not isinstance(clip, VideoClip) or clip.depth != self._encoding.depth:
            return None
        fits = clip.video.index.codec.name in _IN_MP4 and not clip.is_bgr
        return cut(clip.video, frames) if fits else None

    def _measure(self, position: int) -> PixelSummary:
        length, pixels = self._source.length(position), PixelSummary()
        count = min(length, math.ceil(length * self._share))
        for image in self._images(
            position, [(2 * n + 1) * length // (2 * count) for n in range(count)]
        ):
            pixels.add(image)
        return pixels

    def _images(self, position: int, steps: Sequence[int]) -> Iterator[Array]:
        for start in range(0, len(steps), _FRAMES_AT_ONCE):
            checkpoint()
            some = steps[start : start + _FRAMES_AT_ONCE]
            yield from self._camera.read([position] * len(some), some).transpose(0, 2, 3, 1)

    def _is_plain(self, data: bytes) -> bool:
        try:
            with Image.open(io.BytesIO(data), formats=("PNG", "JPEG")) as image:
                return image.mode == "RGB" and (image.height, image.width, 3) == self.feature.shape
        except (OSError, ValueError, Image.DecompressionBombError):
            return False  # Decoding it will say what is wrong.

    def _compact(self, image: Array) -> Array:
        """Whole millimetres as 16 bits, which PNG holds."""
        if self.feature.unit == "mm":
            with np.errstate(invalid="ignore"):
                whole = image.astype(np.uint16)
            return whole if np.array_equal(whole, image) else image
        return image


def _is_regular(video: VideoFile, length: int, fps: float) -> bool:
    """Whether a file is already what we would write: these frames alone, on time."""
    index = video.index
    is_whole = (
        video.size == video.file.size
        and video.file.path.endswith(".mp4")
        and len(index.pts) == length
    )
    return (
        is_whole
        and index.pts[0] == 0
        and bool(np.abs(index.seconds - np.arange(length) / fps).max() < 1e-6)
    )


def _covering(source: Source, key: str, first: DepthCoding) -> DepthCoding:
    """A coding that clamps no dataset's depth; one of theirs if possible, to copy its packets."""
    members = {source.origin(n)[0]: n for n in reversed(range(len(source.episodes)))}
    clips = [source.clip_frames(key, position).clip for position in members.values()]
    codings = [first, *(each.depth for each in clips if isinstance(each, VideoClip) and each.depth)]
    nearest, far = min(codings, key=lambda each: each.near), max(each.far for each in codings)
    widest = (each for each in codings if (each.near, each.far) == (nearest.near, far))
    return next(widest, dataclasses.replace(nearest, far=far))
