"""The tables of tasks and of subtasks in meta/, as parquet or JSON lines."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.info import Info
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._storage.documents import read_json_lines, to_whole
from roboreel._storage.files import File
from roboreel._storage.folders import Folder

TASKS_PARQUET = "meta/tasks.parquet"
TASKS_JSONL = "meta/tasks.jsonl"
SUBTASK_TABLES = ("meta/subtasks.parquet", "meta/subtasks.jsonl")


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

    def contradiction(self, position: int, used: list[str]) -> str | None:
        """What is wrong if an episode's rows use a task that its listing does not name."""
        listed = self._catalog.tasks[position]
        named = {text.strip() for text in listed} - {""}
        if not named or not (others := [text for text in used if text.strip() not in named]):
            return None
        return (
            f"it is listed with {' and '.join(map(repr, listed))}, but the task_index of its rows"
            f" stands for {others[0]!r}."
        )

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
                f"{self._folder.path}: {lack}. Add it there.", "unknown-task", LEAVE_OUT
            )
        self._notices.add(
            "unknown-task",
            f"{self._folder.path}: {lack}. The episode's listed task, {listed[0]!r}, is used.",
            episode=episode,
        )

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {text: index for index, text in sorted(self.texts.items(), reverse=True)}


def tasks_path(folder: Folder, info: Info) -> str | None:
    paths = (TASKS_PARQUET, TASKS_JSONL) if info.is_v3 else (TASKS_JSONL, TASKS_PARQUET)
    return next(filter(folder.has, paths), None)


def read_tasks(folder: Folder, info: Info) -> dict[int, str]:
    """The text of each task_index. Empty if the dataset has no task table."""
    path = tasks_path(folder, info)
    return _read_texts(folder.file(path), "task") if path else {}


def read_subtasks(folder: Folder) -> dict[int, str]:
    path = next(filter(folder.has, SUBTASK_TABLES), None)
    return _read_texts(folder.file(path), "subtask") if path else {}


def _read_texts(file: File, kind: str) -> dict[int, str]:
    texts: dict[int, str] = {}
    rows = read_json_lines(file) if file.path.endswith(".jsonl") else _parquet_rows(file, kind)
    for place, row in rows:
        index = to_whole(row.get(f"{kind}_index"), f"{place}: {kind}_index")
        text = _text(place, row, kind)
        if texts.setdefault(index, text) != text:
            raise DataError(
                f"{place}: {kind} {index} is both {texts[index]!r} and {text!r}. Remove one.",
                "bad-metadata",
            )
    return texts


def _parquet_rows(file: File, kind: str) -> list[tuple[str, dict[str, Any]]]:
    with open_parquet(file) as parquet:
        rows = parquet.read().to_pylist()
    # pandas leaves an index of 0, 1, 2, ... out of the file.
    return [(f"{file.path}, row {n}", {f"{kind}_index": n} | row) for n, row in enumerate(rows)]


def _text(place: str, row: dict[str, Any], kind: str) -> str:
    named = [row[key] for key in (kind, "__index_level_0__") if isinstance(row.get(key), str)]
    others = [v for key, v in row.items() if isinstance(v, str) and key != f"{kind}_index"]
    if not named and len(others) != 1:
        raise DataError(
            f'{place} should have its text under "{kind}", but is {row!r:.120}.', "bad-metadata"
        )
    return str((named or others)[0])
