"""The framing of H.264, HEVC, AV1 and VP9 packets: enough to find keyframes and headers."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from roboreel._core.errors import DataError
from roboreel._media.packets import Codec

_START_CODE = b"\0\0\1"
_H264_IDR, _H264_SETS, _RECOVERY_POINT = 5, (7, 8), b"\x06\x06"
_B_SLICE, _I_SLICE = 1, 2
_HEVC_KEYS, _HEVC_IDR, _HEVC_SETS = range(16, 22), (19, 20), (32, 33, 34)
_AV1_SEQUENCE_HEADER, _AV1_FRAMES, _AV1_DELIMITER = 1, (3, 6), b"\x12\0"
_HEADER_BYTES = 64
_VP9_MARKER, _VP9_SUPERFRAME = 2, 6


def annex_b_units(packet: bytes) -> Iterator[bytes]:
    """The NAL units of a packet in which start codes part them."""
    return (unit for part in packet.split(_START_CODE)[1:] if (unit := part.rstrip(b"\0")))


def is_idr(packet: bytes, codec: Codec) -> bool:
    """Whether an H.264 or HEVC packet cuts all ties to the frames before it."""
    if codec.name == "hevc":
        return any(first >> 1 & 63 in _HEVC_IDR for first in _first_bytes(packet, codec, 21))
    return any(first & 31 == _H264_IDR for first in _first_bytes(packet, codec, 4))


def _first_bytes(packet: bytes, codec: Codec, width_at: int) -> Iterator[int]:
    """Of each NAL unit. MP4's extradata says at `width_at` how many bytes a unit's length has."""
    if codec.extradata[:1] != b"\1" or len(codec.extradata) <= width_at:
        yield from (unit[0] for unit in annex_b_units(packet))
        return
    width, at = (codec.extradata[width_at] & 3) + 1, 0
    while at + width < len(packet):
        yield packet[at + width]
        at += width + int.from_bytes(packet[at : at + width], "big")


class PacketFacts(NamedTuple):
    has_image: bool
    is_key: bool
    parameters: bytes
    """The parameter sets or sequence header in it, ready to be put before another packet."""
    headers: Sequence[bytes] = ()
    """Those sets, and how its frames begin, for a `Tracker`."""
    may_reorder: bool = False
    """Whether only decoding tells when, or if, its frame is shown."""


def inspect_packet(codec: str, packet: bytes) -> PacketFacts:
    """For H.264 and HEVC with start codes, AV1 with sized OBUs, and VP9."""
    if codec == "av1":
        return _inspect_av1(packet)
    if codec == "vp9":
        return _inspect_vp9(packet)
    units = list(annex_b_units(packet))
    if packet and not units:
        raise DataError(
            f"it has no start code, so it is not {codec} in Annex B form.", "undecodable"
        )
    if codec == "hevc":
        kinds = [unit[0] >> 1 & 63 for unit in units]
        sets = [unit for unit, kind in zip(units, kinds, strict=True) if kind in _HEVC_SETS]
        slices = [unit for unit, kind in zip(units, kinds, strict=True) if kind < 32]
        is_key = any(kind in _HEVC_KEYS for kind in kinds)
        return PacketFacts(bool(slices), is_key, _framed(sets), _headers(sets, slices[:1]))
    slices = [unit for unit in units if unit[0] & 31 in (1, _H264_IDR)]
    types = {_slice_type(unit) for unit in slices}
    is_recovery = types == {_I_SLICE} and any(unit[:2] == _RECOVERY_POINT for unit in units)
    is_key = is_recovery or any(unit[0] & 31 == _H264_IDR for unit in slices)
    sets = [unit for unit in units if unit[0] & 31 in _H264_SETS]
    headers = _headers(sets, slices[:1] + slices[1:][-1:])
    return PacketFacts(bool(slices), is_key, _framed(sets), headers, _B_SLICE in types)


def with_parameters(codec: str, packet: bytes, parameters: bytes) -> bytes:
    """A keyframe that decodes on its own. In AV1 the temporal delimiter stays first."""
    lead = len(_AV1_DELIMITER) if codec == "av1" and packet.startswith(_AV1_DELIMITER) else 0
    return packet[:lead] + parameters + packet[lead:]


def as_stream(codec: Codec, packets: Sequence[bytes]) -> tuple[bytes, str]:
    """Packets as the simplest file that FFmpeg opens, and the name of its demuxer."""
    if codec.name == "av1":
        units = (_AV1_DELIMITER + packet.removeprefix(_AV1_DELIMITER) for packet in packets)
        return b"".join(units), "obu"
    if codec.name != "vp9":
        return b"".join(packets), codec.name
    size = codec.width, codec.height
    header = struct.pack("<4sHH4sHHIII4x", b"DKIF", 0, 32, b"VP90", *size, 30, 1, len(packets))
    frames = (struct.pack("<IQ", len(each), n) + each for n, each in enumerate(packets))
    return header + b"".join(frames), "ivf"


def _headers(sets: list[bytes], slices: list[bytes]) -> list[bytes]:
    return sets + [unit[:_HEADER_BYTES] for unit in slices]


def _framed(units: Iterable[bytes]) -> bytes:
    return b"".join(b"\0" + _START_CODE + unit for unit in units)


def _slice_type(unit: bytes) -> int:
    """The second Exp-Golomb number of a slice header."""
    bits, number = "".join(f"{byte:08b}" for byte in unit[1:9]), 0
    for _ in range(2):
        length = 2 * (len(bits) - len(bits.lstrip("0"))) + 1
        number, bits = int(bits[:length] or "1", 2) - 1, bits[length:]
    return number % 5


def _inspect_av1(packet: bytes) -> PacketFacts:
    at, header, first_frame, headers = 0, b"", b"", []
    while at < len(packet):
        start, kind, has_size = at, packet[at] >> 3 & 15, packet[at] & 2
        at, size = at + 1 + bool(packet[at] & 4), 0
        for shift in range(0, 56, 7) if has_size else ():
            byte, at = packet[at] if at < len(packet) else 0, at + 1
            size |= (byte & 127) << shift
            if byte < 128:
                break
        end = at + size if has_size else len(packet)
        if kind == _AV1_SEQUENCE_HEADER:
            header = packet[start:end]
        elif kind in _AV1_FRAMES:
            first_frame = first_frame or packet[at : at + 1]
        if kind in (_AV1_SEQUENCE_HEADER, *_AV1_FRAMES):
            headers.append(bytes([kind]) + packet[at : min(end, at + _HEADER_BYTES)])
        at = max(end, at)
    # Its first bits: not a repeat of an earlier frame, of the key type, and shown.
    is_key = bool(first_frame) and first_frame[0] >> 4 == 1
    return PacketFacts(bool(first_frame), is_key, header, headers)


def _inspect_vp9(packet: bytes) -> PacketFacts:
    if not packet:
        return PacketFacts(False, False, b"")
    if packet[0] >> 6 != _VP9_MARKER:
        raise DataError("it does not start as a VP9 frame does.", "undecodable")
    flags = packet[0] >> (0 if packet[0] >> 4 & 3 == 3 else 1)  # Profile 3 has a spare bit.
    is_repeat, is_inter, is_shown = flags & 4, flags & 2, flags & 1
    shows_frame = is_repeat or is_shown or packet[-1] >> 5 == _VP9_SUPERFRAME
    return PacketFacts(True, not is_repeat and not is_inter, b"", may_reorder=not shows_frame)
