"""A recording as the steps that mcap-data-loader yields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.clip import Workspace
from roboreel._core.notices import warn
from roboreel._formats.messages import timing
from roboreel._formats.messages.cameras.messages import is_image
from roboreel._formats.messages.cameras.streams import camera_stream
from roboreel._formats.messages.float_arrays import is_float_array
from roboreel._formats.messages.jumps import require_forward
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.topic import Topic
from roboreel._media.resize import fit, size_of

LOG_STAMPS = "log_stamps"


class Track(NamedTuple):
    """One key's items in time order."""

    times: Ints
    """What steps are matched by."""
    stamps: Ints
    """What a sample reports as `t`."""
    item: Callable[[int], Any]
    align: str = "previous"


class Steps:
    """Streams of equal length are paired by position, and others by time on the first's stamps."""

    def __init__(self, recording: Recording, keys: Sequence[str], *, video_is_bgr: bool) -> None:
        self._recording, self._video_is_bgr = recording, video_is_bgr
        self._tracks = {key: self._track(key) for key in keys}
        times = [track.times for track in self._tracks.values()] or [recording.log_stamps]
        steps = times[0]
        if len({len(each) for each in times}) == 1:
            self._chosen = dict.fromkeys(keys, np.arange(len(steps)))
        else:
            steps = steps[
                (steps >= max(t[0] for t in times)) & (steps <= min(t[-1] for t in times))
            ]
            self._chosen = {
                key: timing.choose(t.times, steps, t.align) for key, t in self._tracks.items()
            }
        self._length = len(steps)

    def __len__(self) -> int:
        return self._length

    def sample(self, step: int, *, with_timestamp: bool) -> dict[str, Any]:
        sample = {}
        for key, track in self._tracks.items():
            chosen = int(self._chosen[key][step])
            is_bare = key == LOG_STAMPS or not with_timestamp
            sample[key] = (
                track.item(chosen)
                if is_bare
                else {"data": track.item(chosen), "t": int(track.stamps[chosen])}
            )
        return sample

    def _track(self, key: str) -> Track:
        recording = self._recording
        if key == LOG_STAMPS:
            return Track(
                recording.log_stamps, recording.log_stamps, lambda n: int(recording.log_stamps[n])
            )
        stream, _ = recording.resolve(key)
        if (topic := recording.topics.get(stream)) is None:
            return self._camera(stream, None, self._video_is_bgr)
        first = topic.decode(topic.first())
        require_forward(topic, "log")
        order = np.argsort(topic.log_times, kind="stable")
        if is_image(first):
            return self._camera(
                stream,
                topic,
                "format" in first or str(first.get("encoding")).startswith(("bgr", "8UC")),
            )
        times = topic.log_times[order], topic.publish_times[order]
        if is_float_array(topic):
            values = recording.column(stream).values
            return Track(*times, lambda n: values[n].copy())
        return Track(*times, lambda n: topic.decode(int(order[n])))

    def _camera(self, stream: str, topic: Topic | None, is_bgr: bool) -> Track:
        camera, workspace = camera_stream(self._recording, stream), Workspace()
        order = np.argsort(times := camera.stamps("log"), kind="stable")
        clip, frames = camera.clip_frames(order, "", None, {})
        found, unit = camera.describe()
        for code, text in camera.notes():
            if code == "lost-frames":  # The others advise settings of a mapping.
                warn(f"{self._recording.files[0]}: {stream} {text}")

        def image(number: int) -> Array:
            ((_, decoded),) = clip.decode([int(frames[number])], workspace)
            out = np.empty(
                (found.channels, *size_of(decoded)), "uint16" if unit == "mm" else found.dtype
            )
            fit(decoded, out, "stretch")
            if unit:
                return np.asarray(out[0])
            planes = out[::-1] if is_bgr and found.is_colour else out
            return np.ascontiguousarray(planes.transpose(1, 2, 0))

        return Track(times[order], camera.stamps("publish")[order], image, "nearest")
