"""Image messages, known by their fields rather than their type's name, so custom types work."""

from __future__ import annotations

import base64
import re
import struct
from typing import Any, Literal

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.clip import Frame
from roboreel._core.errors import DataError
from roboreel._formats.messages.cameras.raw import decode_multi_channel, decode_raw, demosaic
from roboreel._formats.messages.cameras.rvl import decode_rvl
from roboreel._media.stills import PNG_START, decode_still

ChannelOrder = Literal["rgb", "bgr"]

_VIDEO_CODECS = {
    "h264": r"[hx]\.?264|\bavc",
    "hevc": r"[hx]\.?265|hevc",
    "av1": r"av0?1",
    "vp9": r"vp0?9",
}
_DEPTH_HEADER = struct.Struct("<iff")
_MOSAIC = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)(8|16)(?!.*compressed\s+(mono|bgr|rgb))")
"""A label that ends in another encoding says that the mosaic was converted to that."""
_STORED_AS_BGR = re.compile(r"bgra?(8|16)|8UC[34]")


def is_image(message: Any) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("data"), np.ndarray | str):
        return False
    is_raw = {"width", "height"} <= message.keys() and isinstance(message.get("encoding"), str)
    is_multi_channel = isinstance(message.get("shape"), dict) and isinstance(
        message.get("dtype"), int
    )
    is_audio_or_cloud = message.keys() & {"sample_rate", "pose"}
    return (
        is_raw
        or is_multi_channel
        or (isinstance(message.get("format"), str) and not is_audio_or_cloud)
    )


def video_codec(message: dict[str, Any]) -> str | None:
    """The codec of a message that is a packet of a video."""
    stated = str(message.get("format") or message.get("encoding")).lower()
    return next(
        (codec for codec, pattern in _VIDEO_CODECS.items() if re.search(pattern, stated)), None
    )


def data_of(message: Any) -> Array:
    if not is_image(message):
        found = ", ".join(message) if isinstance(message, dict) else type(message).__name__
        raise DataError(f"it is not an image: it has {found or 'no fields'}.", "not-a-picture")
    data = message["data"]
    if isinstance(data, np.ndarray):
        return data.astype(np.uint8, copy=False)
    try:
        return np.frombuffer(base64.b64decode(data), np.uint8)
    except ValueError as error:
        raise DataError(f"its data is not base64 ({error}).", "undecodable") from error


def decode_image(message: Any) -> Frame:
    data = data_of(message)
    if "format" not in message:
        return (
            decode_raw(message, data)
            if "encoding" in message
            else decode_multi_channel(message, data)
        )
    stated = str(message["format"])
    if "compresseddepth" in stated.lower():
        return _compressed_depth(stated, data.tobytes())
    if bayer := _MOSAIC.match(stated.lower()):
        image = decode_still(data.tobytes(), keep_grey=True)
        return demosaic(image, bayer[1]) if image.shape[2] == 1 else image
    return decode_still(data.tobytes())


def labelled_order(message: dict[str, Any]) -> ChannelOrder:
    """The order in which `decode_image` takes a message's colours to be stored."""
    is_bgr = "format" not in message and _STORED_AS_BGR.fullmatch(str(message.get("encoding")))
    return "bgr" if is_bgr else "rgb"


def ambiguous_label(message: dict[str, Any]) -> str | None:
    """A label that most publishers put on ordinary images, and a few on swapped ones.

    image_transport means by it that RGB went into an encoder that takes BGR, but has not written
    it since 2012.
    """
    stated = str(message.get("format"))
    return stated if re.search(r"compressed\s+rgb", stated.lower()) else None


def plain_still(message: Any) -> bytes | None:
    """The message's JPEG or PNG, if any program would decode it as we do."""
    stated = str(message.get("format", "compressedDepth")).lower()
    return None if re.search("depth|bayer", stated) else data_of(message).tobytes()


def _compressed_depth(stated: str, data: bytes) -> Array:
    """16UC1 is stored as it is, 32FC1 as inverse depth. In both, 0 stays 0: no measurement."""
    start = 0 if data.startswith(PNG_START) else _DEPTH_HEADER.size
    if data.startswith(PNG_START, start):
        codes = decode_still(data[start:], keep_grey=True)
    elif "rvl" in stated.lower():
        codes = decode_rvl(data[start:])
    else:
        raise DataError(
            f"its format is {stated!r}, but it holds neither PNG nor RVL.", "picture-format"
        )
    if codes.shape[2] != 1 or (stated.startswith("32FC1") and not start):
        raise DataError(f"its format is {stated!r}, but its PNG is not that.", "picture-format")
    if not stated.startswith("32FC1"):
        return codes.astype(np.uint16, copy=False)
    _, scale, shift = map(np.float32, _DEPTH_HEADER.unpack_from(data))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(codes > 0, scale / (codes.astype(np.float32) - shift), np.float32(0))
