"""What a converted dataset inherits besides its frames: unknown metadata and side files."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa

from roboreel._core.feature import task_references
from roboreel._core.notices import warn
from roboreel._formats.lerobot.extras import episode_extras, side_files, undeclared_columns
from roboreel._formats.lerobot.source import LeRobotSource
from roboreel._formats.messages.source import McapSource
from roboreel._source.concatenation import stale_references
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
        return details

    def tasks(self) -> list[str]:
        """In an order that keeps their numbers where it can, since other columns may hold them."""
        source = self._source
        texts = list(dict.fromkeys(text for _, text in sorted(source.tasks.items())))
        if any(texts[index : index + 1] != [text] for index, text in source.tasks.items()):
            for key in task_references(source.features):
                warn(stale_references(source.name, key))
        return texts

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
        taken: dict[str, File] = {}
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
