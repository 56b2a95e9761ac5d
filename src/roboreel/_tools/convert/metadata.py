"""What a converted dataset inherits besides its frames: unknown metadata and side files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from roboreel._core.arrays import Columns
from roboreel._core.notices import warn
from roboreel._media.video_clip import VideoClip
from roboreel._source.references import (
    Numbering,
    is_identity,
    renumbered,
    task_references,
)
from roboreel._source.source import Source
from roboreel._tools.convert.modality import write_modality
from roboreel._tools.convert.side_files import copy_side_files, has_new_subtasks


class SourceMetadata:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._origins = [source.origin(position) for position in range(len(source.episodes))]
        members = dict.fromkeys(origin for origin, _ in self._origins)
        self._datasets = [member for member in members if member.extras().folder]
        numbers = [int(origin.info.episode_indices[inner]) for origin, inner in self._origins]
        self._keeps_numbers = numbers == list(range(len(numbers)))
        for dataset in self._datasets:
            if columns := dataset.extras().undeclared_columns():
                warn(
                    f"{dataset.info.name} has columns that meta/info.json does not declare:"
                    f" {sorted(columns)}. Declare them to have them converted."
                )
        self._warn_of_depth_ranges()
        self._tasks = Numbering()
        self._task_numbers = self._tasks.add(source.tasks)
        self._references = (
            [] if is_identity(self._task_numbers) else task_references(source.features)
        )

    def details(self) -> dict[str, Any]:
        """The keys of every source's info.json; where they disagree, the first's."""
        details: dict[str, Any] = {}
        for dataset in self._datasets:
            details = dataset.extras().details() | details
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
        if "total_subtasks" in details and has_new_subtasks(self._source, self._datasets):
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
        if fault := origin.extras().wrong_task(inner):
            origin.info.notices.add(
                "wrong-task",
                f"{origin.info.name}: {origin.label(inner)}: {fault} The rows are believed.",
            )

    def episodes(self, *, as_arrow: bool) -> list[dict[str, Any]]:
        """Each episode's further entries. For parquet, every column gets one type."""
        rows = [origin.provenance(inner) for origin, inner in self._origins]
        if self._source.edits():  # The listed tasks may be those of other steps, or reworded.
            rows = [row | {"tasks": []} for row in rows]
        if not as_arrow:
            return rows
        names = dict.fromkeys(name for row in rows for name in row if name != "tasks")
        columns = {name: _typed([row.get(name) for row in rows]) for name in names}
        return [
            row | {name: column[n] for name, column in columns.items()}
            for n, row in enumerate(rows)
        ]

    def copy_side_files(self, root: Path) -> None:
        copy_side_files(self._source, self._datasets, root, keeps_numbers=self._keeps_numbers)
        write_modality(self._source, self._datasets, root)

    def _warn_of_depth_ranges(self) -> None:
        for key, feature in self._source.features.items():
            if feature.dtype != "video" or not feature.unit:
                continue
            firsts = {origin: p for p, (origin, _) in reversed(list(enumerate(self._origins)))}
            clips = [self._source.clip_frames(key, p).clip for p in sorted(firsts.values())]
            codings = [clip.depth for clip in clips if isinstance(clip, VideoClip) and clip.depth]
            if len(ranges := dict.fromkeys(f"{c.near:g} to {c.far:g} m" for c in codings)) > 1:
                warn(
                    f"{key} is coded for {' and for '.join(ranges)} in {self._source.name}. A"
                    " dataset has one range, so the copy takes one that covers them all."
                )


def _typed(values: list[Any]) -> pa.Array:
    """Values of no single parquet type are kept as JSON."""
    try:
        if "struct<>" not in str((column := pa.array(values)).type):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if value is None else json.dumps(value, default=str) for value in values])
