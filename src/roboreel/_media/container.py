"""A video file, or one embedded in another file, as packets over byte ranges."""

from __future__ import annotations

import contextlib
import io
import itertools
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._media.mp4 import index_mp4
from roboreel._media.packets import Codec, PacketIndex, quarter_turns
from roboreel._media.pyav import ANY_TAGS
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache
from roboreel._storage.scattered import scattered_reads

_DEMUXERS = "mov,mp4,matroska,webm,avi,ivf"
"""Playlists and the like stay out: they would open further files."""
_HEADER_SLACK = 64

_indexes: MemoryCache[PacketIndex] = MemoryCache(
    128 << 20, lambda index: 4096 + 64 * len(index.pts)
)


@dataclass(frozen=True)
class VideoFile:
    file: File
    offset: int
    size: int

    @staticmethod
    def whole(file: File) -> VideoFile:
        return VideoFile(file, 0, file.size)

    @property
    def label(self) -> str:
        return self.file.path

    @property
    def index(self) -> PacketIndex:
        return _indexes.get(self, self._build_index)

    def packets(self, start: int, stop: int) -> list[bytes]:
        index = self.index
        offsets = index.offsets[start:stop].tolist()
        sizes = index.sizes[start:stop].tolist()
        ranges = list(zip(offsets, sizes, strict=True))
        first = min(offsets)
        span = max(offset + size for offset, size in ranges) - first
        if span > 2 * sum(sizes) + (1 << 16):
            return [self._read(offset, size) for offset, size in ranges]
        block = self._read(first, span)
        return [block[offset - first : offset - first + size] for offset, size in ranges]

    def open(self) -> av.container.InputContainer:
        container: av.container.InputContainer = av.open(
            self.file.open(self.offset, self.size),
            "r",
            container_options={"format_whitelist": _DEMUXERS},
            **ANY_TAGS,
        )
        return container

    def _read(self, offset: int, size: int) -> bytes:
        if self.offset and offset + size > self.size:
            raise DataError(f"The video in {self.label} is cut off.", "cut-off")
        return self.file.read(self.offset + offset, size)

    def _build_index(self) -> PacketIndex:
        self.file.require_content()
        index = index_mp4(self._read, self.size)
        if index is None:
            try:
                with scattered_reads(False):
                    index = self.demux()
            except (av.FFmpegError, io.UnsupportedOperation) as error:
                raise DataError(
                    f"{self.label} is not a readable video ({error.strerror}).", "undecodable"
                ) from error
        pixels = index.codec.height * index.codec.width
        limits.enforce(f"The pixel count of {self.label}", pixels, limits.IMAGE_PIXELS)
        return index

    def demux(self) -> PacketIndex:
        """Index any container by reading all its packets."""
        with self.open() as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise DataError(f"{self.label} holds no video that can be decoded.", "undecodable")
            stream = container.streams.video[0]
            rows = [
                (
                    self._find(packet),
                    packet.size,
                    _pts(packet),
                    packet.is_keyframe,
                    packet.is_discard,
                )
                for packet in container.demux(stream)
                if packet.size
            ]
            if not rows:
                raise DataError(f"{self.label} holds no frames.", "undecodable")
            context = stream.codec_context
            is_reordered = any(one[2] > other[2] for one, other in itertools.pairwise(rows))
            if container.format.name == "avi" and context.has_b_frames and not is_reordered:
                self._require_no_b_frames()
            codec = Codec(
                context.codec.canonical_name,
                context.extradata or b"",
                context.height,
                context.width,
                context.colorspace,
                context.color_range == ColorRange.JPEG,
                self._turns(),
            )
            time_base = Fraction(stream.time_base or 1)
        offsets, sizes, pts, is_key, is_hidden = np.array(rows, np.int64).T.copy()
        is_shown = is_hidden == 0
        start = float(int(pts.min(where=is_shown, initial=pts.max())) * time_base)
        return PacketIndex(codec, time_base, offsets, sizes, pts, is_key != 0, is_shown, start)

    def _turns(self) -> int:
        """PyAV tells a stream's rotation only on its frames. Damage is reported when it is met."""
        with self.open() as container:
            container.streams.video[0].codec_context.thread_count = 1
            for packet in container.demux(video=0):
                with contextlib.suppress(av.FFmpegError):
                    for frame in packet.decode():
                        return quarter_turns(frame.rotation)
        return 0

    def _require_no_b_frames(self) -> None:
        """AVI has no presentation times, so only decoding tells whether frames are out of order."""
        with self.open() as container:
            if any(frame.pict_type == PictureType.B for frame in container.decode(video=0)):
                raise DataError(
                    f"{self.label} is an AVI file with B-frames, which does not say in what order"
                    " they are shown. Encode it again as MP4.",
                    "undecodable",
                )

    def _find(self, packet: av.Packet[Any]) -> int:
        """Where a packet's bytes lie. Some containers report the place of its header."""
        start = packet.pos or 0
        near = self._read(start, max(0, min(packet.size + _HEADER_SLACK, self.size - start)))
        if (shift := near.find(bytes(packet))) < 0:
            raise DataError(
                f"{self.label} does not store its packets whole. Remux it to MP4.", "undecodable"
            )
        return start + shift


def _pts(packet: av.Packet[Any]) -> int:
    return packet.pts if packet.pts is not None else packet.dts or 0
