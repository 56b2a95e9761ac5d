"""A long-lived decoder that is fed packets by number."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, cast

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from roboreel._core import limits
from roboreel._core.arrays import run_at
from roboreel._core.errors import DataError
from roboreel._core.threads import checkpoint
from roboreel._media.bitstream import is_idr
from roboreel._media.packets import UNSPECIFIED_MATRIX, Codec, PacketIndex

_READ_AHEAD = 32
_REORDER_DEPTH = 16
"""The most packets by which a decoder's output may lag its input."""


class Video(Protocol):
    """Packets over byte ranges: an MP4 file, an attachment, or messages on a topic."""

    @property
    def label(self) -> str: ...
    @property
    def index(self) -> PacketIndex: ...
    def packets(self, start: int, stop: int) -> list[bytes]: ...
    def open(self) -> av.container.InputContainer:
        """A container whose first video stream has these packets' parameters."""


class _FalseKeyframeError(Exception):
    """The container calls a packet a keyframe, but decoding cannot start there."""


class Decoder:
    """One single-threaded codec context. It carries on from its last frame when that is quicker."""

    def __init__(self, codec: Codec, reorder_depth: int) -> None:
        self._codec, self._reorder_depth = codec, reorder_depth
        # Only in H.264 is a frame that is marked as no reference sure to be none.
        self._may_skip = codec.name == "h264"
        self._context = self._strict = open_decoder(codec, reorder_depth, strict=True)
        self._video: Video | None = None
        self._entry = self._next_packet = 0
        self._last_frame = -1
        self._ready: deque[av.VideoFrame] = deque()

    def decode(self, video: Video, frames: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield `frames`, which rise. All from the first one's group on is decoded."""
        index = video.index
        wanted = deque(frames)
        for number in range(index.group_number(frames[0]), -1, -1):
            entry = int(index.entries[number])
            if video != self._video or wanted[0] <= self._last_frame or not self._reached(entry):
                self._restart(video, entry)
            self._video = None
            try:
                yield from self._run(video, index, wanted)
            except _FalseKeyframeError:
                continue
            except av.FFmpegError as error:
                raise _undecodable(video, wanted[0], str(error.strerror)) from error
            return
        raise _undecodable(video, wanted[0], "no keyframe leads to it")

    def _reached(self, entry: int) -> bool:
        return self._entry <= entry < self._next_packet

    @functools.cached_property
    def _lenient(self) -> av.VideoCodecContext:
        return open_decoder(self._codec, self._reorder_depth, strict=False)

    def _restart(self, video: Video, entry: int) -> None:
        # Entered at an open GOP, H.264 rightly lets go of frames that the decoder never saw,
        # which strict decoding takes for damage.
        is_open = self._codec.name == "h264" and not is_idr(
            video.packets(entry, entry + 1)[0], self._codec
        )
        self._context = self._lenient if is_open else self._strict
        self._context.flush_buffers()
        self._ready.clear()
        self._entry = self._next_packet = entry
        self._last_frame = -1

    def _run(
        self, video: Video, index: PacketIndex, wanted: deque[int]
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        packets = self._packets(video, index, index.last_packet(list(wanted)))
        drained = False
        while wanted:
            if not self._ready:
                if drained:
                    raise self._lost(video, wanted[0])
                checkpoint()
                packet = next(packets, None)
                drained = packet is None
                if self._may_skip and packet is not None:
                    is_passed = 0 <= index.frame_of[packet.pts] < wanted[0]
                    self._context.skip_frame = "NONREF" if is_passed else "DEFAULT"
                self._ready.extend(self._context.decode(packet))
                continue
            image = self._ready.popleft()
            if image.pts == self._entry and self._entry and not _is_intra(image):
                raise _FalseKeyframeError
            frame = -1 if image.pts is None else int(index.frame_of[image.pts])
            if frame == wanted[0]:
                if image.is_corrupt:
                    raise _undecodable(video, frame, "the decoder reports damage")
                wanted.popleft()
                self._last_frame = frame
                yield frame, self._tagged(image)
            elif frame > wanted[0]:
                raise self._lost(video, wanted[0])
        if not drained:
            self._video = video

    def _packets(
        self, video: Video, index: PacketIndex, last_needed: int
    ) -> Iterator[av.Packet[Any]]:
        """The packets from here on, each stamped with its own number.

        They run past the last one needed, for a decoder that holds frames back, but not into the
        next group: draining is cheaper than a keyframe.
        """
        entries = index.entries
        later = run_at(entries, last_needed) + 1
        end = int(entries[later]) if later < len(entries) else len(index.pts)
        end = min(end, last_needed + 1 + _REORDER_DEPTH)
        while (start := self._next_packet) < end:
            stop = min(start + _READ_AHEAD, last_needed + 1) if start <= last_needed else start + 1
            for data in video.packets(start, stop):
                packet = make_packet(data)
                packet.pts = self._next_packet
                self._next_packet += 1
                yield packet

    def _lost(self, video: Video, frame: int) -> Exception:
        if self._entry and self._last_frame < 0:
            return _FalseKeyframeError()
        return _undecodable(video, frame, "the decoder did not produce it")

    def _tagged(self, image: av.VideoFrame) -> av.VideoFrame:
        if image.colorspace == UNSPECIFIED_MATRIX:
            image.colorspace = self._codec.matrix
        if image.color_range == ColorRange.UNSPECIFIED and self._codec.full_range:
            image.color_range = ColorRange.JPEG
        return image


def open_decoder(codec: Codec, reorder_depth: int, *, strict: bool) -> av.VideoCodecContext:
    """H.264 need not state its `reorder_depth`, and a decoder loses frames while it finds out."""
    own = {
        "av1": {"max_frame_delay": "1"},
        "h264": {"has_b_frames": str(min(reorder_depth, _REORDER_DEPTH - 1))},
    }
    try:
        created = av.CodecContext.create("libdav1d" if codec.name == "av1" else codec.name, "r")
        context = cast(av.VideoCodecContext, created)
        context.extradata = codec.extradata or None
        context.thread_count = 1
        context.width, context.height = codec.width, codec.height
        context.options = {
            "err_detect": "explode" if strict else "0",  # Else it conceals damage.
            "max_pixels": str(limits.IMAGE_PIXELS),
            **own.get(codec.name, {}),
        }
        context.open()
    except (av.FFmpegError, ValueError) as error:
        raise DataError(
            f"No {codec.name} decoder could be opened: {error}.", "undecodable"
        ) from error
    return context


def make_packet(data: bytes) -> av.Packet[Any]:
    """A packet in FFmpeg's own memory, with the padding that decoders read into."""
    packet: av.Packet[Any] = av.Packet(len(data))
    packet.update(data)
    return packet


def _is_intra(image: av.VideoFrame) -> bool:
    return bool(image.key_frame) or image.pict_type == PictureType.I


def _undecodable(video: Video, frame: int, why: str) -> DataError:
    return DataError(f"frame {frame} of {video.label} cannot be decoded ({why}).", "undecodable")
