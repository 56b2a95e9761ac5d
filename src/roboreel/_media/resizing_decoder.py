"""A camera's frames, decoded into arrays of one format."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.clip import Clip, Frame, FrameSpec, Workspace
from roboreel._core.errors import DataError
from roboreel._media import yuv
from roboreel._media.array_clips import EncodedClip
from roboreel._media.draft import Jpeg, UnusualJpegError
from roboreel._media.resize import Interpolation, ResizeMode, fit, size_of

_CAMERAS_KEPT = 12


class _Workspaces(threading.local):
    """A thread's open decoders, for its last few cameras only: a mixture may have thousands."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[ResizingDecoder, Workspace] = WeakKeyDictionary()

    def of(self, camera: ResizingDecoder) -> Workspace:
        if (workspace := self._kept.get(camera)) is None:
            for oldest in list(self._kept)[: 1 - _CAMERAS_KEPT]:
                del self._kept[oldest]
            workspace = self._kept[camera] = {}
        return workspace


_workspaces = _Workspaces()


class ResizingDecoder:
    """Thread-safe, and it pickles. Each thread keeps decoders of its own.

    Args:
        stored: What the images of the episode `example` are, and all others must be.
        size: The size to give; the stored one if None.
        any_size: Whether, with `size`, images may be stored at other sizes too.
    """

    def __init__(
        self,
        stored: FrameSpec,
        example: str,
        size: tuple[int, int] | None,
        mode: ResizeMode,
        *,
        any_size: bool,
        interpolation: Interpolation = "bilinear",
    ) -> None:
        self.format = stored if size is None else stored._replace(height=size[0], width=size[1])
        self.name = "full size" if size is None else f"{size[0]}x{size[1]} {mode}"
        if interpolation != "bilinear":
            self.name += f" {interpolation}"
        self._example, self._mode, self._interpolation = example, mode, interpolation
        self._verified: set[str] = set()
        self._only_size = None if size is not None and any_size else stored[:2]

    def blank(self) -> Array:
        return np.empty(self.format.planar_shape, self.format.dtype)

    def decode(
        self, clip: Clip, frames: Sequence[int], targets: Mapping[int, Array]
    ) -> Iterator[tuple[int, Array]]:
        """Yield `frames`, which rise: each in its target if it has one, else in a new array."""
        has_stills = type(clip).encoded is not Clip.encoded
        if self._interpolation == "draft" and self.format.is_colour and has_stills:
            return self._drafts(clip, frames, targets)
        return self._decode(clip, frames, targets)

    def _decode(
        self, clip: Clip, frames: Sequence[int], targets: Mapping[int, Array]
    ) -> Iterator[tuple[int, Array]]:
        for frame, image in clip.decode(frames, _workspaces.of(self)):
            yield frame, self._fitted(image, targets.get(frame))

    def _drafts(
        self, clip: Clip, frames: Sequence[int], targets: Mapping[int, Array]
    ) -> Iterator[tuple[int, Array]]:
        """JPEGs are scaled by their decoder. The clip decodes all else, and finds any damage."""
        for frame in frames:
            image = None
            if (jpeg := _stored_jpeg(clip, frame)) is not None:
                with contextlib.suppress(UnusualJpegError):
                    image = self._fitted(jpeg, targets.get(frame))
            if image is None:
                ((_, image),) = self._decode(clip, [frame], targets)
            yield frame, image

    def _fitted(self, image: Frame, target: Array | None) -> Array:
        self._require_fit(image)
        target = self.blank() if target is None else target
        fit(image, target, self._mode, self._interpolation)
        return target

    def decode_group(
        self, clip: Clip, group: range, targets: Mapping[int, Array]
    ) -> Iterator[tuple[int, Array]]:
        """Up to the first damaged frame, which is an error only for those who ask for it."""
        with contextlib.suppress(DataError):
            yield from self.decode(clip, group, targets)

    def pack_group(
        self, clip: Clip, group: range, targets: Mapping[int, Array]
    ) -> Iterator[tuple[int, Array]]:
        """Like `decode_group`, but it yields the frames' own planes. Raises `NotPackableError`."""
        with contextlib.suppress(DataError):
            for frame, image in clip.decode(group, _workspaces.of(self)):
                packed = yuv.pack(image, self.format)
                if clip.name not in self._verified:
                    self._verify(image, packed)
                    self._verified.add(clip.name)
                if frame in targets:
                    fit(image, targets[frame], self._mode, self._interpolation)
                yield frame, packed

    def unpack(self, packed: Array, out: Array) -> None:
        fit(yuv.unpack(packed, self.format), out, self._mode, self._interpolation)

    def _verify(self, image: Frame, packed: Array) -> None:
        """Another swscale may heed tags that are not packed."""
        direct, restored = self.blank(), self.blank()
        fit(image, direct, self._mode, self._interpolation)
        self.unpack(packed, restored)
        if not np.array_equal(direct, restored):
            raise yuv.NotPackableError

    def _require_fit(self, image: Frame) -> None:
        is_array = isinstance(image, np.ndarray)
        channels, dtype = (image.shape[2], image.dtype.name) if is_array else (3, "uint8")
        if (channels, dtype) != self.format[2:]:
            raise DataError(
                f"an image has {channels} channels of {dtype}, but those of {self._example} have"
                f" {self.format.channels} of {self.format.dtype}.",
                "picture-format",
            )
        if (expected := self._only_size) and (size := size_of(image)) != expected:
            raise DataError(
                f"an image is {size[0]}x{size[1]}, but those of {self._example} are"
                f" {expected[0]}x{expected[1]}. Set image_size to give them one size.",
                "picture-size",
            )


def _stored_jpeg(clip: Clip, frame: int) -> Jpeg | None:
    if isinstance(clip, EncodedClip):
        return clip.jpeg(frame)
    return Jpeg.of(data) if (data := clip.encoded(frame)) else None
