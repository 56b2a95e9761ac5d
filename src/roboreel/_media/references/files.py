"""The frames of a video file that do not depend on a packet that it lacks."""

from __future__ import annotations

import av
import numpy as np
from av.bitstream import BitStreamFilterContext

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._media.bitstream import PacketFacts, inspect_packet
from roboreel._media.decoder import Video, make_packet
from roboreel._media.references.runs import find_runs

_FILTERS = {"h264": "h264_mp4toannexb", "hevc": "hevc_mp4toannexb", "av1": "null"}


def true_frames(video: Video, frames: range) -> Ints:
    """Those of `frames` that decode to what was recorded. It reads all their packets."""
    index = video.index
    if index.codec.name not in _FILTERS:
        return np.array(frames)
    start = int(index.entries[index.group_number(frames[0])])
    packets = _inspect(video, range(start, index.last_packet(frames) + 1))
    shown = index.frame_of[start:]
    runs = find_runs(index.codec.name, packets, np.arange(len(packets))).intact
    # Frames that are shown before a run's keyframe refer to the run before it.
    intact = [shown[run][index.pts[start:][run] >= index.pts[start + run.start]] for run in runs]
    return np.intersect1d(np.concatenate([shown[:0], *intact]), frames)


def _inspect(video: Video, packets: range) -> list[PacketFacts]:
    codec, facts = video.index.codec.name, []
    try:
        with video.open() as container:
            to_annex_b = BitStreamFilterContext(_FILTERS[codec], container.streams.video[0])
            for number in packets:
                filtered = to_annex_b.filter(make_packet(*video.packets(number, number + 1)))
                facts.append(inspect_packet(codec, b"".join(map(bytes, filtered))))
    except av.FFmpegError as error:
        raise DataError(f"{video.label} is damaged ({error.strerror}).", "undecodable") from error
    return facts
