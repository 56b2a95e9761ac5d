"""A LeRobot camera that is stored as video."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from roboreel._core.arrays import Array, Ints, run_at
from roboreel._core.clip import ClipFrames
from roboreel._core.errors import DataError
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.features import depth_coding
from roboreel._formats.lerobot.frame_times import (
    Stretch,
    frames_across_gaps,
    has_other_rate,
    nearest_frames,
    steps_with_gaps,
)
from roboreel._formats.lerobot.info import Info
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._formats.lerobot.stretches import Stretches
from roboreel._media.container import VideoFile
from roboreel._media.references.files import true_frames
from roboreel._media.video_clip import VideoClip
from roboreel._storage.folders import Folder
from roboreel._storage.lru import LRUCache

_NEAREST = "Each row gets the nearest frame in time."


class VideoCamera:
    """One camera whose frames are in video files."""

    def __init__(
        self, key: str, folder: Folder, info: Info, catalog: Catalog, notices: Notices, unit: str
    ) -> None:
        self._key, self._folder, self._fps, self._notices = key, folder, info.fps, notices
        self._unit, self._indices = unit, catalog.whole("episode_index")
        self._feature = info.features[key]
        self.files = EpisodeFiles(folder, info, catalog, notices, key)
        self._stretches = Stretches(key, self.files, catalog, info.fps)
        self._clips: LRUCache[VideoClip] = LRUCache(4096)
        self._extra_frames: LRUCache[int] = LRUCache(4096)

    def clip(self, position: int) -> VideoClip:
        path = self.files.layout[position]
        return self._clips.get(path, lambda: self._open(path))

    def match(
        self, position: int, rows: int, row_times: Callable[[], Array], *, trims: bool
    ) -> ClipFrames:
        """The frames for an episode's rows. Where they do not match, all of its stretch.

        With `trims`, a short video that is matched by time gives frames for the rows it covers.
        """
        clip = self.clip(position)
        stretch = self._stretches.stretch(position, clip.video.index, rows)
        if extra := self._extra_frames.get(
            clip.name, lambda: self._stretches.unexplained_frames(position, clip.video.index)
        ):
            self._note(
                "unlisted-frames",
                position,
                f"has {extra} frames after the last episode in {self.files.layout[position]}."
                " Another video may have taken its place.",
            )
        if len(stretch.frames) == rows or not rows:
            return ClipFrames(clip, stretch.frames[:rows])
        is_other = has_other_rate(stretch.video, stretch.frames, self._fps)
        by_time = self._at_other_rate if is_other else self._across_gaps
        frames = by_time(position, stretch, row_times(), trims=trims)
        return ClipFrames(clip, stretch.frames if frames is None else frames)

    def _at_other_rate(
        self, position: int, stretch: Stretch, row_times: Array, *, trims: bool
    ) -> Ints | None:
        frames = nearest_frames(stretch.video, stretch.frames, row_times)
        if len(frames) < len(row_times) and not trims:
            return None
        self._note(
            "video-rate",
            position,
            f"runs at {1 / stretch.video.period:.4g} fps in episode {self._indices[position]}, and"
            f" the rows at {self._fps:g}. {_NEAREST}",
        )
        return frames

    def _across_gaps(
        self, position: int, stretch: Stretch, row_times: Array, *, trims: bool
    ) -> Ints | None:
        if (steps := steps_with_gaps(stretch, len(row_times), self._fps)) is None:
            return None
        frames = frames_across_gaps(stretch, steps, row_times, self._fps)
        is_whole = len(frames) == len(row_times) and frames[-1] == stretch.frames[-1]
        if not is_whole and not trims:
            return None
        first = int((steps.taken == np.arange(len(steps.taken))).sum())
        self._note(
            "dropped-frames",
            position,
            f"has dropped {steps.total - len(steps.taken)} of {steps.total} frames in episode"
            f" {self._indices[position]}, the first at {first / self._fps:.2f} s. {_NEAREST}",
        )
        return self._holding_true_frames(position, stretch, frames)

    def _holding_true_frames(self, position: int, stretch: Stretch, frames: Ints) -> Ints:
        """A frame that was dropped after it was encoded spoils those that refer to it."""
        video = self.clip(position).video
        true = true_frames(video, stretch.frames)
        if not len(true):
            raise DataError(
                f"{video.label} has lost the keyframe of all its frames.", "undecodable"
            )
        if spoilt := len(stretch.frames) - len(true):
            self._note(
                "lost-frames",
                position,
                f"has {spoilt} frames in episode {self._indices[position]} that refer to dropped"
                " ones. The last true frame is held until the next keyframe.",
            )
        return np.take(true, run_at(true, frames).clip(0))

    def _note(self, code: str, position: int, finding: str) -> None:
        self._notices.add(
            code,
            f"{self._folder.path}: {self._key} {finding}",
            episode=int(self._indices[position]),
            feature=self._key,
        )

    def _open(self, path: str) -> VideoClip:
        file = self.files.file(path)
        return VideoClip(
            VideoFile.whole(file),
            dataset=self._folder.path,
            name=file.path,
            version=file.version,
            depth=depth_coding(self._key, self._feature) if self._feature.unit else None,
            unit=self._unit,
        )
