"""The episode that is being written, still in the staging folder."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roboreel._core.arrays import Columns
from roboreel._formats.lerobot.writing.arrow import rows_table
from roboreel._formats.lerobot.writing.layout import Layout
from roboreel._source.columns import standard_rows


class Draft:
    """Rows go to a parquet file as they come. The caller writes each camera to `video_path`."""

    def __init__(
        self, folder: Path, layout: Layout, episode: int, first_row: int, tasks: Mapping[str, int]
    ) -> None:
        self._folder, self._layout, self._known_tasks = folder, layout, tasks
        self._parquet: pq.ParquetWriter | None = None
        self.episode, self.first_row, self.length = episode, first_row, 0
        self.rows_path = folder / "rows.parquet"
        self.tasks: dict[str, int] = {}
        """The episode's tasks with their indices, in order of appearance."""
        self.new_tasks: list[str] = []

    def video_path(self, key: str) -> Path:
        return self._folder / f"camera-{self._layout.video_keys.index(key)}.mp4"

    def append(self, columns: Mapping[str, Any], tasks: Sequence[str]) -> Columns:
        """Add rows, and return the standard columns that they were given."""
        steps = np.arange(self.length, self.length + len(tasks))
        standard = standard_rows(steps, self.episode, self.first_row, self._layout.fps)
        times = columns.get("timestamp", standard["timestamp"])
        standard["timestamp"] = np.asarray(times, self._layout.features["timestamp"].dtype)
        standard["task_index"] = np.array([self._task_index(task) for task in tasks], np.int64)
        table = rows_table({**columns, **standard}, self._layout.features)
        self._parquet = self._parquet or parquet_writer(self.rows_path, table.schema)
        self._parquet.write_table(table)
        self.length += len(steps)
        return standard

    def finish(self) -> None:
        if self._parquet is not None:
            self._parquet.close()

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            self.finish()
        for path in (self.rows_path, *map(self.video_path, self._layout.video_keys)):
            path.unlink(missing_ok=True)

    def _task_index(self, task: str) -> int:
        if task not in self.tasks:
            self.tasks[task] = self._known_tasks.get(
                task, len(self._known_tasks) + len(self.new_tasks)
            )
            if task not in self._known_tasks:
                self.new_tasks.append(task)
        return self.tasks[task]


def parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Dictionaries only for scalars: on lists of measurements they cost time and save nothing."""
    scalars = [field.name for field in schema if not pa.types.is_nested(field.type)]
    return pq.ParquetWriter(
        path,
        schema,
        compression="snappy",
        use_dictionary=scalars,
        write_statistics=scalars,
        write_page_checksum=True,
    )
