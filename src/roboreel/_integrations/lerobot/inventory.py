"""Which files a LeRobot dataset's episodes need, and which of them a copy lacks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roboreel._core.notices import Notices, without_warnings
from roboreel._formats.lerobot.catalog import listing_files, read_catalog
from roboreel._formats.lerobot.info import INFO_PATH, read_info
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._storage.folders import Folder


def has_metadata(root: Path) -> bool:
    if not (root / INFO_PATH).exists():
        return False
    info = read_info(folder := Folder.at(root))
    return info.total("total_episodes") == 0 or bool(listing_files(folder, info))


class Inventory:
    """It reads meta/ only, and leaves it to the reader to report faults."""

    @without_warnings()
    def __init__(self, folder: Folder) -> None:
        self.folder, notices = folder, Notices()
        info = read_info(self.folder)
        catalog = read_catalog(self.folder, info, notices)
        self._episodes = catalog.whole("episode_index")
        cameras = [key for key, feature in info.features.items() if feature.dtype == "video"]
        self.layouts = {
            key: EpisodeFiles(self.folder, info, catalog, notices, key).layout
            for key in (None, *cameras)
        }
        """Each episode's file, for each video key, and under None for the data."""

    def files(self, episodes: Sequence[int] | None = None, *, videos: bool = True) -> list[str]:
        chosen = self._episodes if episodes is None else episodes
        rows = np.flatnonzero(np.isin(self._episodes, chosen)).tolist()
        layouts = [each for key, each in self.layouts.items() if videos or key is None]
        return list(dict.fromkeys(layout[row] for layout in layouts for row in rows))

    def missing(self, episodes: Sequence[int] | None = None, *, videos: bool = True) -> list[str]:
        return [path for path in self.files(episodes, videos=videos) if not self.folder.has(path)]
