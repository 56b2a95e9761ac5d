"""The videos beside a Diffusion Policy recording, which run faster than its steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from roboreel._formats.arrays.adjustments import Orientation
from roboreel._formats.arrays.cameras import Camera
from roboreel._formats.arrays.episodes import Episode
from roboreel._formats.arrays.tree import Array
from roboreel.formats import Clip, DataError, Feature, VideoClip, as_array

_MOST_REPEATS = 10
"""Its loader shows the last frame for so many steps, since the cameras stop first."""


class _Oriented(Clip):
    def __init__(self, video: VideoClip, orientation: Orientation) -> None:
        self._video, self._orientation = video, orientation
        self.dataset, self.version = video.dataset, video.version
        self.name = f"{video.name} {tuple(orientation)}"

    def group(self, frame: int) -> range:
        return self._video.group(frame)

    def keyframes(self) -> Array:
        return self._video.keyframes()

    def cost(self) -> float:
        return self._video.cost()

    def decode(self, frames: Sequence[int], workspace: Any) -> Iterator[tuple[int, Array]]:
        for frame, image in self._video.decode(frames, workspace):
            yield frame, self._orientation(as_array(image))


def video_of(episode: Episode, name: str, dataset: str) -> VideoClip:
    found = episode.store.above(1)
    assert found is not None, "the layout lists no videos otherwise"
    root, folder = found
    return VideoClip.of(root.file(f"{folder}/videos/{episode.number}/{name}"), dataset)


def video_camera(video: VideoClip, orientation: Orientation) -> Camera:
    size = orientation.size(*video.frame_spec()[:2])
    feature = Feature("video", (*size, 3), ["height", "width", "channels"])
    is_plain = orientation == Orientation()
    return Camera(video if is_plain else _Oriented(video, orientation), feature, orientation)


def frames_at(clip: VideoClip, steps: int, fps: float) -> Array:
    """For each step, the first frame at or after its time."""
    seconds = clip.seconds()
    frames = np.searchsorted(seconds - seconds[0], (np.arange(steps) - 1e-4) / fps)
    if (late := np.count_nonzero(frames == len(seconds))) > _MOST_REPEATS:
        raise DataError(
            f"{clip.name} ends {late} steps before its episode of {steps} does, at {fps:g} fps.",
            "frame-count",
        )
    return np.asarray(np.minimum(frames, len(seconds) - 1))
