"""Carrying over the files that the format does not describe, such as meta/modality.json."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from roboreel._core.feature import STANDARD_FEATURES
from roboreel._core.notices import warn
from roboreel._formats.lerobot.modality import MODALITY_PATH
from roboreel._formats.lerobot.tasks import SUBTASK_TABLES
from roboreel._formats.lerobot.writing.task_tables import write_texts
from roboreel._source.reader import Reader
from roboreel._source.source import Source
from roboreel._storage.durable import replacing
from roboreel._storage.files import File

_GLANCE = 4096
_TRAINER_STATS = {
    "meta/relative_stats.json": "gr00t",
    "norm_stats.json": "openpi",
    "dataset_statistics.json": "openvla",
}


def copy_side_files(
    source: Source, datasets: Sequence[Reader], root: Path, *, keeps_numbers: bool
) -> None:
    """A later dataset's file that clashes with an earlier one's goes to meta/merged/<n>/."""
    taken = _write_subtasks(source, datasets, root)
    is_whole = not source.edits() and [len(each.info.lengths) for each in datasets] == [
        len(source.episodes)
    ]
    for number, dataset in enumerate(datasets):
        for path, file in dataset.extras().side_files().items():
            if path in _TRAINER_STATS and not is_whole:  # The trainer would trust it.
                warn(
                    f"{file.path} describes other steps than these, and is not copied."
                    f' Make it anew with "roboreel stats --for {_TRAINER_STATS[path]}".'
                )
                continue
            if path != MODALITY_PATH and (key := _lost_key(file, dataset, source)):
                warn(f"{file.path} is copied as it is, though {key} is gone.")
            if not keeps_numbers and _speaks_of_episodes(path, file):
                warn(f"{file.path} is copied as it is, though the episodes have new numbers.")
            if taken.setdefault(path, file) is not file:
                if _are_equal(file, taken[path]):
                    continue
                if path not in SUBTASK_TABLES and (key := _explained_column(file, source)):
                    warn(
                        f"{key} is kept as it is, though {path} differs between the sources. For"
                        f" the episodes of {dataset.info.name}, look it up in"
                        f" meta/merged/{number}/."
                    )
                path = f"meta/merged/{number}/{path}"
            with (
                file.open() as original,
                replacing(root / path) as staged,
                staged.open("wb") as copy,
            ):
                shutil.copyfileobj(original, copy, 1 << 20)


def has_new_subtasks(source: Source, datasets: Sequence[Reader]) -> bool:
    """Whether this is a merge whose table of subtasks is not that of each dataset."""
    has_table = len(source.roots) > 1 and bool(source.subtasks)
    return has_table and any(dataset.subtasks() != source.subtasks for dataset in datasets)


def _write_subtasks(source: Source, datasets: Sequence[Reader], root: Path) -> dict[str, File]:
    """The table of a merge, in each form that a dataset has it in."""
    written = {}
    for path in SUBTASK_TABLES if has_new_subtasks(source, datasets) else ():
        if any((folder := each.extras().folder) and folder.has(path) for each in datasets):
            with replacing(root / path) as staged:
                write_texts(staged, root / path, [*source.subtasks.values()], "subtask")
            written[path] = File.at(str(root / path))
    return written


def _explained_column(file: File, source: Source) -> str | None:
    """A column of numbers that a table seems to give the meaning of, as meta/scenes.parquet."""
    if not file.path.endswith((".parquet", ".jsonl", ".csv")):
        return None
    size = min(file.size, _GLANCE)
    ends = file.read(0, size) + file.read(file.size - size, size)
    keys = (key for key in source.features if "_index" in key and key not in STANDARD_FEATURES)
    return next((key for key in keys if key.encode() in ends), None)


def _lost_key(file: File, dataset: Reader, source: Source) -> str | None:
    """A feature that a JSON file names, and that the edits gave another key."""
    is_edited = source.edits() and source.features.keys() - dataset.info.features.keys()
    if not is_edited or not file.path.endswith(".json") or file.size > 1 << 20:
        return None
    text = file.read(0, file.size)
    lost = (key for key in dataset.info.features if key not in source.features)
    return next((key for key in lost if f'"{key}"'.encode() in text), None)


def _speaks_of_episodes(path: str, file: File) -> bool:
    is_text = path.endswith((".json", ".jsonl", ".csv"))
    return is_text and b"episode_index" in file.read(0, min(file.size, _GLANCE))


def _are_equal(one: File, other: File) -> bool:
    return one.size == other.size < 1 << 26 and one.read(0, one.size) == other.read(0, other.size)
