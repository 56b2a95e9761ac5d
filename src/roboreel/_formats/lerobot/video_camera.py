"""A LeRobot camera that is stored as video."""

from __future__ import annotations

from collections.abc import Callable

from roboreel._core.arrays import Array
from roboreel._core.clip import ClipFrames
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.features import depth_coding
from roboreel._formats.lerobot.info import Info
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._formats.lerobot.stretches import Stretches, has_other_rate, nearest_frames
from roboreel._media.container import VideoFile
from roboreel._media.video_clip import VideoClip
from roboreel._storage.files import Folder
from roboreel._storage.lru import LRUCache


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

    def clip(self, position: int, *, refresh: bool = False) -> VideoClip:
        path = self.files.layout[position]
        if refresh:
            self._clips.forget(path)
        return self._clips.get(path, lambda: self._open(path, refresh))

    def match(
        self, position: int, rows: int, row_times: Callable[[], Array], *, trims: bool
    ) -> ClipFrames:
        """The frames for an episode's rows. Where they do not match, all of its stretch.

        With `trims`, a short video at another rate gives frames for the rows that it covers.
        """
        clip = self.clip(position)
        index = clip.video.index
        stretch = self._stretches.stretch(position, index, rows)
        if len(stretch) == rows or not rows:
            return ClipFrames(clip, stretch[:rows])
        if not has_other_rate(index, stretch, self._fps):
            return ClipFrames(clip, stretch)
        frames = nearest_frames(index, stretch, row_times())
        if len(frames) < rows and not trims:
            return ClipFrames(clip, stretch)
        episode = int(self._indices[position])
        self._notices.add(
            "video-rate",
            f"{self._folder.path}: {self._key} runs at {1 / index.period:.4g} fps in episode "
            f"{episode}, and the rows at {self._fps:g}. Each row gets the nearest frame in time.",
            episode=episode,
            feature=self._key,
        )
        return ClipFrames(clip, frames)

    def _open(self, path: str, refresh: bool) -> VideoClip:
        file = self._folder.file(path).again() if refresh else self._folder.file(path)
        return VideoClip(
            VideoFile.whole(file),
            dataset=self._folder.path,
            name=file.path,
            version=file.version,
            depth=depth_coding(self._key, self._feature) if self._feature.unit else None,
            unit=self._unit,
        )
