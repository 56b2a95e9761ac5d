"""The task table: meta/tasks.parquet or meta/tasks.jsonl."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.info import Info
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._storage.documents import read_json_lines, to_whole
from roboreel._storage.files import File, Folder

TASKS_PARQUET = "meta/tasks.parquet"
TASKS_JSONL = "meta/tasks.jsonl"

_TEXT_KEYS = ("task", "__index_level_0__")


class TaskTable:
    """The text of each `task_index`, completed from the episodes' own listings where need be."""

    def __init__(self, folder: Folder, info: Info, catalog: Catalog, notices: Notices) -> None:
        self._folder, self._catalog, self._notices = folder, catalog, notices
        self.texts = read_tasks(folder, info)
        self.tabled = frozenset(self.texts)
        self._tabled = np.array(list(self.texts), np.int64)

    def of_episode(self, position: int) -> int:
        """The `task_index` for rows that have none: that of the episode's first task."""
        text = next(iter(self._catalog.tasks[position]), None)
        if text is None:
            text = next(iter(self.texts.values())) if len(self.texts) == 1 else ""
        if text not in self._indices:
            self._indices[text] = max(self.texts, default=-1) + 1
            self.texts[self._indices[text]] = text
        return self._indices[text]

    def confirm(self, task_indices: Array, positions: list[int], lengths: Ints) -> None:
        """Make sure that each of these episodes' task indices has a text."""
        if not (unknown := ~np.isin(task_indices, self._tabled)).any():
            return
        pairs = np.stack([task_indices[unknown], np.repeat(positions, lengths)[unknown]], axis=1)
        for index, position in np.unique(pairs, axis=0).astype(np.int64).tolist():
            self._adopt(index, position)

    def _adopt(self, index: int, position: int) -> None:
        episode = int(self._catalog.column("episode_index")[position])
        listed = self._catalog.tasks[position]
        lack = f"episode {episode} has task_index {index}, which is not in the task table"
        if len(listed) != 1 or self.texts.setdefault(index, listed[0]) != listed[0]:
            raise DataError(
                f"{self._folder.path}: {lack}. Add it there. {LEAVE_OUT}", "unknown-task"
            )
        self._notices.add(
            "unknown-task",
            f"{self._folder.path}: {lack}. The episode's listed task, {listed[0]!r}, is used.",
            episode=episode,
        )

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {text: index for index, text in sorted(self.texts.items(), reverse=True)}


def read_tasks(folder: Folder, info: Info) -> dict[int, str]:
    """The text of each task_index. Empty if the dataset has no task table."""
    for path in (TASKS_PARQUET, TASKS_JSONL) if info.is_v3 else (TASKS_JSONL, TASKS_PARQUET):
        if folder.has(path):
            file = folder.file(path)
            return _collect(read_json_lines(file) if path == TASKS_JSONL else _parquet_rows(file))
    return {}


def _parquet_rows(file: File) -> list[tuple[str, dict[str, Any]]]:
    with open_parquet(file) as parquet:
        rows = parquet.read().to_pylist()
    # pandas leaves an index of 0, 1, 2, ... out of the file.
    return [(f"{file.path}, row {n}", {"task_index": n} | row) for n, row in enumerate(rows)]


def _collect(rows: Iterable[tuple[str, dict[str, Any]]]) -> dict[int, str]:
    tasks: dict[int, str] = {}
    for place, row in rows:
        index = to_whole(row.get("task_index"), f"{place}: task_index")
        text = _text(place, row)
        if tasks.setdefault(index, text) != text:
            raise DataError(
                f"{place}: task {index} is both {tasks[index]!r} and {text!r}. Remove one.",
                "bad-metadata",
            )
    return tasks


def _text(place: str, row: dict[str, Any]) -> str:
    named = [row[key] for key in _TEXT_KEYS if isinstance(row.get(key), str)]
    others = [value for key, value in row.items() if isinstance(value, str) and key != "task_index"]
    if not named and len(others) != 1:
        raise DataError(
            f'{place} should have its text under "task", but is {row!r:.120}.', "bad-metadata"
        )
    return str((named or others)[0])
