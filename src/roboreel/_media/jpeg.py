"""JPEG, decoded strictly: lenient decoders fill what was lost with grey, or shift what follows."""

from __future__ import annotations

import contextlib
import re

import av
import numpy as np
import simplejpeg

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._media.decoder import make_packet, open_decoder
from roboreel._media.packets import Codec

JPEG_START, _END = b"\xff\xd8", b"\xff\xd9"
_DAMAGE = re.compile(
    r"premature end|bad (huffman|arithmetic) code|instead of RST|inconsistent progression"
    r"|\d\d extraneous bytes|before marker 0x(?!d[0-7])",
    re.IGNORECASE,
)
"""What libjpeg says when pixels are wrong. Webcams put a few idle bytes before restart markers."""
_QUIRK = re.compile(r"corrupt|premature|warning|unknown adobe|invalid SOS|bad ICC", re.IGNORECASE)


def decode_jpeg(data: bytes, order: str = "RGB") -> Array | None:
    """RGB or BGR; or None for a JPEG that shows no damage, but needs a more lenient decoder."""
    try:
        return _decode(data, order)
    except ValueError as error:
        complaint = str(error)
    if _DAMAGE.search(complaint) and not _has_odd_header(data):
        for unpadded in _without_padding(data):
            with contextlib.suppress(ValueError):
                return _decode(unpadded, order)
        raise _damaged(data, complaint)
    if _QUIRK.search(complaint):
        _require_whole(data)
    return None


def is_faultless(data: bytes) -> bool:
    """Whether libjpeg has no complaint. It reads all the data, but makes only a thumbnail."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1)
    except ValueError:
        return False
    return True


def _decode(data: bytes, order: str) -> Array:
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    limits.enforce("The pixel count of an image", height * width, limits.IMAGE_PIXELS)
    return np.asarray(simplejpeg.decode_jpeg(data, order))


def _has_odd_header(data: bytes) -> bool:
    try:
        simplejpeg.decode_jpeg_header(data)
    except ValueError:
        return True
    return False


def _without_padding(data: bytes) -> list[bytes]:
    """Cameras fill their buffer up with one byte, which the image's own last bytes may equal."""
    body = data.rstrip(b"\0").removesuffix(_END)
    filler = body[-1:]
    return [body.rstrip(filler) + filler * kept + _END for kept in range(3)]


def _require_whole(data: bytes) -> None:
    """libjpeg stops at its first complaint, so FFmpeg looks for damage behind a harmless one."""
    try:
        open_decoder(Codec("mjpeg", b"", 0, 0), 0, strict=True).decode(make_packet(data))
    except av.FFmpegError as error:
        raise _damaged(data, str(error.strerror)) from error


def _damaged(data: bytes, why: str) -> DataError:
    return DataError(f"a JPEG of {len(data):,} bytes is damaged ({why}).", "undecodable")
