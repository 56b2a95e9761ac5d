"""The framing of H.264, HEVC and AV1 packets: just enough to find keyframes and parameter sets."""

from __future__ import annotations

from collections.abc import Iterator

from roboreel._media.packets import Codec

_START_CODE = b"\0\0\1"
_H264_IDR = 5


def annex_b_units(packet: bytes) -> Iterator[bytes]:
    """The NAL units of a packet in which start codes part them."""
    return (unit for part in packet.split(_START_CODE)[1:] if (unit := part.rstrip(b"\0")))


def is_idr(packet: bytes, codec: Codec) -> bool:
    """Whether an H.264 packet cuts all ties to the frames before it."""
    if codec.extradata[:1] != b"\1" or len(codec.extradata) < 5:
        return any(unit[0] & 31 == _H264_IDR for unit in annex_b_units(packet))
    width, at = (codec.extradata[4] & 3) + 1, 0
    while at + width < len(packet):
        if packet[at + width] & 31 == _H264_IDR:
            return True
        at += width + int.from_bytes(packet[at : at + width], "big")
    return False
