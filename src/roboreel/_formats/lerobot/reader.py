"""A LeRobot dataset of any version as a `Reader`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Columns
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.catalog import read_catalog
from roboreel._formats.lerobot.episode_columns import EpisodeColumns
from roboreel._formats.lerobot.extras import LeRobotExtras, episode_extras
from roboreel._formats.lerobot.images import ImageClip
from roboreel._formats.lerobot.info import INFO_PATH, UNFINISHED, read_info
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._formats.lerobot.read_groups import cut_into_groups
from roboreel._formats.lerobot.rows import RowMap
from roboreel._formats.lerobot.tasks import TaskTable, read_subtasks
from roboreel._formats.lerobot.totals import compare_totals
from roboreel._formats.lerobot.video_camera import VideoCamera
from roboreel._formats.lerobot.watch import MetadataWatch
from roboreel._source.reader import READ_GROUP_BYTES, DatasetInfo, Reader
from roboreel._storage.cache_home import digest
from roboreel._storage.files import File, FileChangedError
from roboreel._storage.folders import Folder
from roboreel._storage.spelling import spelled


class LeRobotReader(Reader):
    """Opening reads `meta/` only. Data and video files are checked as they are first used."""

    def __init__(
        self, folder: Folder, *, trim: bool = False, depth_unit: str | None = "mm"
    ) -> None:
        """With no `depth_unit`, depth comes in the unit that it is stored in."""
        self.folder, self.name, self.notices = folder, folder.path, Notices()
        self._opened_ns = time.time_ns()
        self._trims, self._depth_unit = trim, depth_unit
        self.meta = read_info(folder)
        self._info_file = folder.file(INFO_PATH)
        self.catalog = read_catalog(folder, self.meta, self.notices)
        self.fps = self.meta.fps
        self.episode_indices = self.catalog.whole("episode_index")
        self._tasks = TaskTable(folder, self.meta, self.catalog, self.notices)
        self.tasks = self._tasks.texts
        self._watch = MetadataWatch(folder, self.meta, self.catalog, self.tasks)
        self.data_files = EpisodeFiles(folder, self.meta, self.catalog, self.notices)
        self.rows = RowMap(folder, self.catalog, self.data_files, self._tasks.tabled, self.notices)
        self._is_scanned = bytearray(len(self.catalog))
        self._has_scanned_any = False

        self.info = DatasetInfo(
            self.name,
            self.fps,
            self.meta.features,
            self.rows.lengths,
            self.tasks,
            episode_indices=self.episode_indices,
            notices=self.notices,
            needs_scan=trim or self.rows.lacks_lengths,
        )
        self.features, self.absent = self.info.features, self.info.absent
        self._lengths = self.info.lengths
        self._columns = EpisodeColumns(self.info, self.rows, self._tasks)
        self.videos: dict[str, VideoCamera] = {}
        self._are_outside: dict[str, bool] = {}
        """For each image camera met so far, whether its images are files of their own."""
        for key, feature in self.meta.features.items():
            self.features[key] = dataclasses.replace(feature, unit=feature.unit and self._unit(key))
            if feature.dtype == "video":
                self._add_video(key)
        for key, reason in self.meta.unreadable.items():
            self._leave_out(key, reason)
        if not self.rows.lacks_lengths:
            compare_totals(self.meta, self.catalog, self.info)
        if folder.has(UNFINISHED):
            self.notices.add(
                "unfinished",
                f'{self.name} is an unfinished conversion. Repeat its "roboreel convert" command.',
            )

    def scan(self, episodes: Sequence[int]) -> None:
        if not (pending := [episode for episode in episodes if not self._is_scanned[episode]]):
            return
        self._watch.require_valid()
        self.rows.locate(pending)
        self._lengths[pending] = self.rows.lengths[pending]
        stored = {piece.columns for p in pending for piece in self.rows.pieces[p]}
        if not self._has_scanned_any:
            self._drop_unstored(stored)
        lacks_tasks = any("task_index" not in columns for columns in stored)
        for episode in pending:
            if lacks_tasks and not self._columns.stores(episode, "task_index"):
                self._tasks.of_episode(episode)
            if self._trims:
                self._trim(episode)
        for episode in pending:
            self._is_scanned[episode] = True
        self._has_scanned_any = True
        if self.rows.has_untabled_tasks:
            for part in self.read_groups(pending):
                with contextlib.suppress(DataError):  # It recurs for whoever reads the tasks.
                    self.columns(part, ["task_index"])

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        self.scan(episodes)
        return self._columns.read(episodes, keys)

    def read_groups(
        self, episodes: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        self.scan(episodes)
        row_bytes = 8 * sum(math.prod(f.shape) for f in self.features.values() if f.is_numeric)
        sizes = (self._lengths[list(episodes)] * row_bytes).tolist()
        return cut_into_groups(episodes, sizes, self.rows.pieces, size)

    def frames(self, episode: int, key: str) -> ClipFrames:
        self.scan([episode])
        length = int(self._lengths[episode])
        for piece in self.rows.pieces[episode]:  # Its rows may have been read long ago.
            # Without its table, the frames still fit unless the dataset was edited.
            (piece.file if os.path.exists(piece.file.path) else self._info_file).require_unchanged()
        if key not in self.videos:
            return ClipFrames(self._images(key, episode), range(length))
        clip, frames = self._match(key, episode)
        if len(frames) != length and not (self._trims and len(frames) > length):
            raise DataError(
                f"{self.label(episode)}, {key}: {length} rows but {len(frames)} frames in "
                f"{self.folder.locate(self.videos[key].files.layout[episode])}. To keep the "
                'common part, open with on_mismatch="trim".',
                "frame-count",
                LEAVE_OUT,
            )
        return ClipFrames(clip, frames[:length])

    def decode_cost(self, episode: int, key: str) -> float:
        return self.videos[key].clip(episode).cost() if key in self.videos else 1.0

    def frame_spec(self, episode: int, key: str) -> FrameSpec:
        try:
            if key in self.videos:
                found = self.videos[key].clip(episode).frame_spec()
            else:
                ((_, image),) = self.frames(episode, key).clip.decode([0], {})
                found = FrameSpec.of(image)
        except DataError as error:
            raise error.at(f"{self.label(episode)}, {key}", LEAVE_OUT) from error
        declared = self.meta.features[key].shape
        if declared[:2] != found.shape[:2]:
            self.notices.add(
                "wrong-picture-size",
                f"{self.name}: {key} is declared as {declared[0]}x{declared[1]}, but its images "
                f"are {found.height}x{found.width}. They are read as they are.",
                feature=key,
            )
        unit = None if found.is_colour else self._unit(key)
        self.features[key] = dataclasses.replace(self.features[key], shape=found.shape, unit=unit)
        return found

    def version(self, episodes: Sequence[int]) -> str:
        self.scan(episodes)
        files = dict.fromkeys(piece.file for p in episodes for piece in self.rows.pieces[p])
        chosen = list(episodes)
        listed = self.episode_indices[chosen].tobytes(), self._lengths[chosen].tobytes()
        stored = [
            spelled(file, "File" if type(file) is File else "RemoteFile", "path size version")
            for file in files
        ]
        return digest(self._info_file.version, self._depth_unit, stored, listed)

    def subtasks(self) -> dict[int, str]:
        return self._subtasks

    def metadata(self, episode: int) -> dict[str, Any]:
        extras = self._extras[int(self.episode_indices[episode])]
        return {name: value for name, value in extras.items() if name != "tasks"}

    def provenance(self, episode: int) -> dict[str, Any]:
        extras = self._extras[int(self.episode_indices[episode])]
        return extras | {"tasks": list(self.catalog.tasks[episode])}

    def describe(self, episodes: Sequence[int]) -> dict[str, Any]:
        return {"format": f"LeRobot {self.meta.version}"}

    def extras(self) -> LeRobotExtras:
        return LeRobotExtras(self)

    def episode_files(self) -> list[EpisodeFiles]:
        return [self.data_files, *(camera.files for camera in self.videos.values())]

    def task_contradiction(self, episode: int) -> str | None:
        """What is wrong if an episode's rows name another task than its listing."""
        indices = np.unique(self.columns([episode], ["task_index"])["task_index"])
        return self._tasks.contradiction(episode, [self.tasks[i] for i in indices.tolist()])

    @functools.cached_property
    def _subtasks(self) -> dict[int, str]:
        return read_subtasks(self.folder)

    @functools.cached_property
    def _extras(self) -> dict[int, dict[str, Any]]:
        self._watch.require_valid()
        return episode_extras(self)

    def _unit(self, key: str) -> str:
        return self._depth_unit or self.meta.features[key].unit or "mm"

    def _add_video(self, key: str) -> None:
        camera = VideoCamera(
            key, self.folder, self.meta, self.catalog, self.notices, self._unit(key)
        )
        if len(self.catalog) and not camera.files.any_exist():
            expected = camera.files.layout[0]
            self._leave_out(key, f"{key} is declared, but has no video files such as {expected}.")
        else:
            self.videos[key] = camera

    def _images(self, key: str, episode: int) -> ImageClip:
        pieces = self.rows.pieces[episode]
        clip = ImageClip(self.folder, pieces, key, self.meta.features[key], self._unit(key))
        if key not in self._are_outside:
            self._are_outside[key] = clip.refers_to_files()
        if self._are_outside[key]:
            clip.watch_files(self._opened_ns)
        return clip

    def _drop_unstored(self, stored: set[frozenset[str]]) -> None:
        if not stored:
            return
        for key in list(self.features):
            is_derived = key in STANDARD_FEATURES or key in self.videos
            if not is_derived and not any(key in columns for columns in stored):
                self._leave_out(key, f"{key} is declared, but the data files have no such column.")

    def _leave_out(self, key: str, reason: str) -> None:
        self.features.pop(key, None)
        self.absent[key] = reason
        self.notices.add("absent-feature", f"{self.name}: {reason} It is left out.", feature=key)

    def _match(self, key: str, episode: int) -> ClipFrames:
        row_times = functools.partial(self._columns.row_times, episode)
        camera = self.videos[key]
        try:
            return camera.match(
                episode, int(self.rows.lengths[episode]), row_times, trims=self._trims
            )
        except FileChangedError:
            raise
        except DataError as error:
            raise error.at(f"{self.label(episode)}, {key}", LEAVE_OUT) from error

    def _trim(self, episode: int) -> None:
        rows = int(self.rows.lengths[episode])
        counts = {
            key: len(self._match(key, episode).frames)
            for key in self.videos
            if key in self.features
        }
        self._lengths[episode] = kept = min([rows, *counts.values()])
        for key, count in counts.items():
            if count != rows:
                self.notices.add(
                    "trimmed",
                    f"{self.name}: {self.label(episode)} has {rows} rows but {count} frames of "
                    f"{key}. Its first {kept} steps are kept.",
                    episode=int(self.episode_indices[episode]),
                    feature=key,
                )
