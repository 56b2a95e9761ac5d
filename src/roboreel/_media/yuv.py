"""Video frames in their own 8-bit 4:2:0 planes, which take half the bytes of RGB."""

from __future__ import annotations

import re

import av
import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.clip import Clip, Frame, FrameSpec
from roboreel._media.packets import Codec
from roboreel._media.resize import suits_shortcut
from roboreel._media.video_clip import VideoClip

_FORMATS = ("yuv420p", "yuvj420p")
_TAGS = 64
"""Bytes after the planes: the format, matrix and range, and room for swscale to read past."""
_H264_HIGH = 100


class NotPackableError(Exception):
    """A frame would not come back from its planes as the same RGB."""


def packed_size(spec: FrameSpec) -> int:
    return spec.nbytes // 2 + _TAGS


def may_pack(clip: Clip, spec: FrameSpec) -> bool:
    """Whether the clip's frames are given as they are stored, and its profile says 4:2:0.

    Only swscale's shortcut pays no heed to where the chroma is sited, which PyAV cannot put back.
    PyAV 15 makes frames from planes only at heights that divide by 4.
    """
    if not isinstance(clip, VideoClip) or clip.depth or clip.is_bgr:
        return False
    codec = clip.video.index.codec
    is_unchanged = not codec.turns and (codec.height, codec.width) == spec[:2]
    return is_unchanged and not spec.height % 4 and suits_shortcut(spec.width) and _is_420(codec)


def pack(image: Frame, spec: FrameSpec) -> Array:
    if image.format.name not in _FORMATS or (image.height, image.width) != spec[:2]:
        raise NotPackableError
    packed, start = np.empty(packed_size(spec), np.uint8), 0
    for plane in image.planes:
        shape = plane.height, plane.width
        pixels: Array = np.ndarray(shape, np.uint8, memoryview(plane), 0, (plane.line_size, 1))
        packed[start : (start := start + pixels.size)].reshape(shape)[...] = pixels
    packed[start:] = 0
    packed[-3:] = _FORMATS.index(image.format.name), image.colorspace, image.color_range
    return packed


def unpack(packed: Array, spec: FrameSpec) -> av.VideoFrame:
    format, matrix, color_range = packed[-3:].tolist()
    planes = packed[:-_TAGS].reshape(-1, spec.width)
    image = av.VideoFrame.from_numpy_buffer(planes, _FORMATS[format])
    image.colorspace, image.color_range = matrix, color_range
    return image


def _is_420(codec: Codec) -> bool:
    config = codec.extradata
    if codec.name == "h264":  # An avcC record, or a sequence parameter set.
        found = re.search(rb"(?s)(?:\A\x01|\x00\x00\x01[\x27\x47\x67])(.)", config)
        return found is not None and found[1][0] <= _H264_HIGH
    if codec.name == "hevc":  # An hvcC record of the Main profile.
        return len(config) > 1 and config[0] == 1 and config[1] & 0x1F == 1
    if codec.name == "av1":  # An av1C record: 8 bits, in colour, and halved both ways.
        return len(config) > 2 and config[0] == 0x81 and config[2] & 0x5C == 0x0C
    return False
