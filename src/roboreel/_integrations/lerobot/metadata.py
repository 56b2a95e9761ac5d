"""`LeRobotDataset.meta`, without LeRobot."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from roboreel._core.arrays import Array, starts_of
from roboreel._formats import opening
from roboreel._formats.lerobot.features import declare
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.messages.mapping import ACTION
from roboreel._integrations.lerobot.hub import find_dataset
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._storage.files import PathLike
from roboreel._tools.stored_relative import find_relative
from roboreel._tools.stored_statistics import read_stored


class LeRobotDatasetMetadata:
    """LeRobot's attributes for reading. `stats` are measured, not read from meta/stats.json."""

    def __init__(
        self,
        repo_id: str,
        root: PathLike | None = None,
        revision: str | None = None,
        force_cache_sync: bool = False,
    ) -> None:
        self._adopt(
            repo_id,
            opening.open(find_dataset(repo_id, root, revision, refresh=force_cache_sync)),
            revision,
        )

    @classmethod
    def of(cls, repo_id: str, source: Source, revision: str | None) -> LeRobotDatasetMetadata:
        meta = cls.__new__(cls)
        meta._adopt(repo_id, source, revision)
        return meta

    def _adopt(self, repo_id: str, source: Source, revision: str | None) -> None:
        self._source, self._reader = source, cast(LeRobotReader, source.reader)
        self.repo_id = repo_id
        self.root = Path(source.name)
        self.revision = revision
        self.info, self.fps = self._reader.meta.raw, source.fps
        self.robot_type = self.info.get("robot_type")
        self.chunks_size = self._reader.meta.chunks_size
        self.total_episodes = len(source.episodes)
        self.total_tasks = len(source.tasks)

    @property
    def total_frames(self) -> int:
        return self._source.num_frames

    @functools.cached_property
    def features(self) -> dict[str, dict[str, Any]]:
        return {key: declare(f) | {"shape": f.shape} for key, f in self._source.features.items()}

    @property
    def names(self) -> dict[str, Any]:
        return {key: feature["names"] for key, feature in self.features.items()}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: feature["shape"] for key, feature in self.features.items()}

    @property
    def camera_keys(self) -> list[str]:
        return self._source.camera_keys

    @property
    def video_keys(self) -> list[str]:
        return self._keys_of("video")

    @property
    def image_keys(self) -> list[str]:
        return self._keys_of("image")

    @property
    def depth_keys(self) -> list[str]:
        return [key for key, feature in self._source.features.items() if feature.unit]

    @property
    def has_language_columns(self) -> bool:
        return bool(self._keys_of("language"))

    @functools.cached_property
    def stats(self) -> dict[str, dict[str, Array]]:
        """Colour cameras and relative actions keep their stored statistics."""
        source, stored = self._source, read_stored(self._reader)
        measured = statistics(source)
        kept = {
            key: {name: np.array(values) for name, values in stored[key].items()}
            for key in (*source.camera_keys, *([ACTION] if find_relative(self._reader) else []))
            if isinstance(stored.get(key), dict) and key not in self.depth_keys
        }
        return (
            measured
            | statistics(source, keys=[k for k in source.camera_keys if k not in kept])
            | kept
        )

    @functools.cached_property
    def tasks(self) -> Any:
        """A pandas table indexed by text, as in LeRobot; without pandas, a dict by `task_index`."""
        tasks = dict(sorted(self._source.tasks.items()))
        try:
            pandas = importlib.import_module("pandas")
        except ImportError:
            return tasks
        return pandas.DataFrame(
            {"task_index": list(tasks)}, index=pandas.Index(list(tasks.values()), name="task")
        )

    def get_task_index(self, task: str) -> int | None:
        return next((index for index, text in self._source.tasks.items() if text == task), None)

    @functools.cached_property
    def episodes(self) -> EpisodeTable:
        source = self._source
        starts = starts_of(source.lengths).tolist()
        columns: dict[str, list[Any]] = {
            name: (
                column if name.endswith("timestamp") else self._reader.catalog.whole(name)
            ).tolist()
            for name, column in self._reader.catalog.numbers.items()
        }
        columns |= {
            "episode_index": source.episode_indices.tolist(),
            "tasks": list(map(list, self._reader.catalog.tasks)),
        }
        columns |= {
            "length": source.lengths.tolist(),
            "dataset_from_index": starts[:-1],
            "dataset_to_index": starts[1:],
        }
        return EpisodeTable(columns)

    def _keys_of(self, dtype: str) -> list[str]:
        return [key for key, feature in self._source.features.items() if feature.dtype == dtype]


class EpisodeTable:
    """`table["length"]` is a column, and `table[3]` the row of episode 3."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns, self.column_names = columns, list(columns)
        self._rows = {episode: row for row, episode in enumerate(columns["episode_index"])}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        row = int(key) if key < 0 else self._rows[int(key)]
        return {name: column[row] for name, column in self._columns.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[episode] for episode in self._rows)
