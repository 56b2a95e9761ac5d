"""Cutting and joining video without decoding it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from roboreel._core.arrays import Ints, starts_of
from roboreel._media.bitstream import is_idr
from roboreel._media.decoder import Video, make_packet
from roboreel._media.encoder import frame_rate

_PACKETS_AT_ONCE = 256


class Cut(NamedTuple):
    """Packets that decode on their own, to consecutive frames."""

    video: Video
    packets: range

    @property
    def order(self) -> Ints:
        """Which of the cut's frames each packet shows."""
        frames = self.video.index.frame_of[self.packets.start : self.packets.stop]
        order: Ints = frames - frames.min()
        return order


def cut(video: Video, frames: range | Ints) -> Cut | None:
    """The packets of exactly these frames, or None if they need others or skip some."""
    index = video.index
    if not isinstance(frames, range) and (np.diff(frames) != 1).any():
        return None
    packets = index.packet_of[frames[0] : frames[-1] + 1]
    first = int(packets[0])
    if (
        not index.is_key[first]
        or packets.min() != first
        or packets.max() != first + len(packets) - 1
    ):
        return None
    return Cut(video, range(first, first + len(packets)))


def can_follow(video: Video) -> bool:
    """Whether it may come after another. An open GOP's keyframe counts on from earlier frames."""
    codec = video.index.codec
    return codec.name not in ("h264", "hevc") or is_idr(video.packets(0, 1)[0], codec)


def join(path: Path, cuts: Sequence[Cut], fps: float) -> None:
    """Write cuts of one `Codec` to an MP4 file, in which frame i is shown at i / fps."""
    orders = [each.order for each in cuts]
    starts = starts_of(np.array([len(order) for order in orders]))
    shown = np.concatenate([order + start for order, start in zip(orders, starts, strict=False)])
    delay = int((np.arange(len(shown)) - shown).max())
    stamps, period = enumerate(shown.tolist()), 1 / frame_rate(fps)
    with cuts[0].video.open() as template, av.open(str(path), "w", format="mp4") as output:
        stream = output.add_stream_from_template(template.streams.video[0], opaque=True)
        stream.time_base = period
        for video, packets in cuts:
            for start in packets[::_PACKETS_AT_ONCE]:
                stop = min(start + _PACKETS_AT_ONCE, packets.stop)
                keys = video.index.is_key[start:stop].tolist()
                for data, is_key in zip(video.packets(start, stop), keys, strict=True):
                    packet, (number, pts) = make_packet(data), next(stamps)
                    packet.stream, packet.time_base, packet.is_keyframe = stream, period, is_key
                    packet.pts, packet.dts, packet.duration = pts, number - delay, 1
                    output.mux_one(packet)
