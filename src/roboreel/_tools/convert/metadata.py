"""What a converted dataset inherits besides its frames: unknown metadata and side files."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa

from roboreel._core.arrays import Columns
from roboreel._core.notices import warn
from roboreel._formats.lerobot.extras import episode_extras, side_files, undeclared_columns
from roboreel._formats.lerobot.features import depth_coding
from roboreel._formats.lerobot.source import LeRobotSource
from roboreel._formats.lerobot.tasks import SUBTASK_TABLES
from roboreel._formats.lerobot.writing.task_tables import write_texts
from roboreel._formats.messages.source import McapSource
from roboreel._source.references import (
    Numbering,
    is_identity,
    renumbered,
    task_references,
)
from roboreel._source.source import Source
from roboreel._storage.durable import replacing
from roboreel._storage.files import File


class SourceMetadata:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._origins = [source.origin(position) for position in range(len(source.episodes))]
        members = dict.fromkeys(origin for origin, _ in self._origins)
        self._datasets = [member for member in members if isinstance(member, LeRobotSource)]
        numbers = [int(origin.episode_indices[inner]) for origin, inner in self._origins]
        self._keeps_numbers = numbers == list(range(len(numbers)))
        for dataset in self._datasets:
            if columns := undeclared_columns(dataset):
                warn(
                    f"{dataset.name} has columns that meta/info.json does not declare:"
                    f" {sorted(columns)}. Declare them to have them converted."
                )
        self._warn_of_depth_ranges()
        self._tasks = Numbering()
        self._task_numbers = self._tasks.add(source.tasks)
        self._references = (
            [] if is_identity(self._task_numbers) else task_references(source.features)
        )
        has_merged_subtasks = len(source.roots) > 1 and bool(source.subtasks)
        self._has_new_subtasks = has_merged_subtasks and any(
            dataset.subtasks != source.subtasks for dataset in self._datasets
        )

    def details(self) -> dict[str, Any]:
        """The keys of every source's info.json; where they disagree, the first's."""
        details: dict[str, Any] = {}
        for dataset in self._datasets:
            details = dataset.info.raw | details
        for key in ("chunks_size", "data_files_size_in_mb", "video_files_size_in_mb"):
            if not isinstance(details.get(key), int | float) or not details[key] > 0:
                details.pop(key, None)
        splits = details.get("splits")
        is_whole = self._keeps_numbers and details.get("total_episodes") == len(self._origins)
        if isinstance(splits, dict) and splits.keys() - {"train"} and not is_whole:
            warn(
                f"The splits {splits} of {self._source.name} name other episodes, and are dropped."
            )
            del details["splits"]
        if self._has_new_subtasks and "total_subtasks" in details:
            details["total_subtasks"] = len(self._source.subtasks)
        return details

    def tasks(self) -> list[str]:
        """Each text once, in an order that keeps their numbers where it can."""
        return list(self._tasks.texts.values())

    def renumber(self, columns: Columns) -> None:
        """Let the further columns that hold task numbers follow `tasks`."""
        name, notices = self._source.name, self._source.notices
        for key in self._references:
            columns[key] = renumbered(columns[key], self._task_numbers, key, name, notices)

    def note_wrong_task(self, position: int) -> None:
        origin, inner = self._origins[position]
        if isinstance(origin, LeRobotSource) and (fault := origin.task_contradiction(inner)):
            origin.notices.add(
                "wrong-task",
                f"{origin.name}: {origin.label(inner)}: {fault} The rows are believed.",
            )

    def episodes(self, *, as_arrow: bool) -> list[dict[str, Any]]:
        """Each episode's further entries. For parquet, every column gets one type."""
        extras = {dataset: episode_extras(dataset) for dataset in self._datasets}
        rows: list[dict[str, Any]] = []
        for origin, inner in self._origins:
            if isinstance(origin, McapSource):
                recording = origin.recording(inner)
                rows.append(
                    {"source": recording.name, "source_metadata": json.dumps(recording.metadata)}
                )
            elif isinstance(origin, LeRobotSource):
                rows.append(
                    extras[origin][int(origin.episode_indices[inner])]
                    | {"tasks": list(origin.catalog.tasks[inner])}
                )
        if not as_arrow:
            return rows
        names = dict.fromkeys(name for row in rows for name in row if name != "tasks")
        columns = {name: _typed([row.get(name) for row in rows]) for name in names}
        return [
            row | {name: column[n] for name, column in columns.items()}
            for n, row in enumerate(rows)
        ]

    def copy_side_files(self, root: Path) -> None:
        """A later source's file that clashes with an earlier one's goes to meta/merged/<n>/."""
        taken = self._write_subtasks(root)
        for number, dataset in enumerate(self._datasets):
            for path in side_files(dataset):
                file = dataset.folder.file(path)
                if not self._keeps_numbers and _speaks_of_episodes(path, file):
                    warn(f"{file.path} is copied as it is, though the episodes have new numbers.")
                if taken.setdefault(path, file) is not file:
                    if _are_equal(file, taken[path]):
                        continue
                    path = f"meta/merged/{number}/{path}"
                with (
                    file.open() as original,
                    replacing(root / path) as staged,
                    staged.open("wb") as copy,
                ):
                    shutil.copyfileobj(original, copy, 1 << 20)

    def _write_subtasks(self, root: Path) -> dict[str, File]:
        """The table of a merge, in each form that a source has it in."""
        written = {}
        for path in SUBTASK_TABLES if self._has_new_subtasks else ():
            if any(dataset.folder.has(path) for dataset in self._datasets):
                with replacing(root / path) as staged:
                    write_texts(staged, root / path, [*self._source.subtasks.values()], "subtask")
                written[path] = File.at(str(root / path))
        return written

    def _warn_of_depth_ranges(self) -> None:
        for key, feature in self._source.features.items():
            if feature.dtype != "video" or not feature.unit:
                continue
            codings = [depth_coding(key, each.info.features[key]) for each in self._datasets]
            if len(ranges := dict.fromkeys(f"{c.near:g} to {c.far:g} m" for c in codings)) > 1:
                warn(
                    f"{key} is coded for {' and for '.join(ranges)} in {self._source.name}. A"
                    " dataset has one range, so depths outside the first are clamped to it."
                )


def _speaks_of_episodes(path: str, file: File) -> bool:
    return path.endswith((".json", ".jsonl", ".csv")) and b"episode_index" in file.read(
        0, min(file.size, 4096)
    )


def _are_equal(one: File, other: File) -> bool:
    return one.size == other.size < 1 << 26 and one.read(0, one.size) == other.read(0, other.size)


def _typed(values: list[Any]) -> pa.Array:
    """Values of no single parquet type are kept as JSON."""
    try:
        if "struct<>" not in str((column := pa.array(values)).type):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if value is None else json.dumps(value, default=str) for value in values])
