"""A store together with its statistics, which stay true after every episode."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roboreel._core.executor import running_on
from roboreel._core.notices import without_warnings
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.lerobot.writing.layout import Layout
from roboreel._formats.lerobot.writing.store import UNHARMED, Store
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._statistics.pixels import PixelSummary
from roboreel._statistics.pooling import pool
from roboreel._statistics.summary import Statistics
from roboreel._storage.durable import writing
from roboreel._storage.folders import Folder
from roboreel._tools.writing.episode import EpisodeSink


class Recorder:
    """Until `close`, stats.json has all but the quantiles, which cannot be had piece by piece."""

    def __init__(self, root: Path, layout: Layout, *, sync: bool = True) -> None:
        self.store = Store(root, layout, sync=sync)
        cameras = [key for key, feature in layout.features.items() if feature.is_camera]
        is_new = not self.store.totals.episodes
        self._pixels = {key: PixelSummary() for key in cameras if is_new}
        """For the cameras of which every episode was seen here."""
        self._overall = {} if is_new else self._measure()

    def save(self, sink: EpisodeSink, extra: Mapping[str, Any] | None = None) -> None:
        with writing(f"Episode {sink.draft.episode} of {self.store.root}", UNHARMED):
            own = sink.finish()
        overall = {
            key: pool(self._overall[key], named) if self._overall else named
            for key, named in own.items()
        }
        self.store.commit(sink.draft, own, overall, extra or {})
        self._overall = overall
        self._pixels = {
            key: seen for key, seen in self._pixels.items() if seen.merge(sink.pixels[key])
        }

    def close(self) -> None:
        self.store.pack()
        self.store.close(self._measure() if self.store.totals.episodes else None)

    def _measure(self) -> dict[str, Statistics]:
        with without_warnings(), running_on(None):
            source = Source(LeRobotReader(Folder(str(self.store.root)), depth_unit=None))
            unseen = [key for key in source.camera_keys if key not in self._pixels]
            found = statistics(source, cache=False) | statistics(source, keys=unseen, cache=False)
        return found | {key: seen.result() for key, seen in self._pixels.items()}
