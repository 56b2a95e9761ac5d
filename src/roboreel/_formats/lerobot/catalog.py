"""The list of episodes: meta/episodes/*/*.parquet or meta/episodes.jsonl."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from roboreel._core import limits
from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.info import Info
from roboreel._formats.lerobot.misnamed import renaming
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.values import as_numpy, plain
from roboreel._storage.documents import read_json_lines, to_number
from roboreel._storage.files import File
from roboreel._storage.folders import Folder

EPISODES_FOLDER = "meta/episodes"
EPISODES_JSONL = "meta/episodes.jsonl"

_WANTED = re.compile(
    r"episode_index|length|dataset_(from|to)_index|data[/_](chunk|file)_index"
    r"|videos/.+/((chunk|file)_index|(from|to)_timestamp)"
)
_USUAL_NAME = re.compile(r"chunk-\d+/file-\d+\.parquet$")


@dataclass(frozen=True)
class Catalog:
    """One entry for each episode, by rising `episode_index`."""

    numbers: dict[str, Array]
    """The numeric columns as float64, with NaN where an episode has no value."""
    tasks: Array
    """Each episode's task texts, as a tuple."""
    paths: tuple[str, ...] = ()
    """The files that it was read from."""

    def __len__(self) -> int:
        return len(self.tasks)

    def column(self, name: str) -> Array:
        return self.numbers[name] if name in self.numbers else np.full(len(self), np.nan)

    def whole(self, name: str) -> Ints:
        """A column as integers, with -1 where there is none."""
        return np.nan_to_num(self.column(name), nan=-1).astype(np.int64)

    def take(self, rows: Array) -> Catalog:
        return Catalog(
            {name: column[rows] for name, column in self.numbers.items()}, self.tasks[rows]
        )


def listing_files(folder: Folder, info: Info) -> list[str]:
    """The files that list the episodes, those with the usual names first."""
    tables = [path for path in folder.walk(EPISODES_FOLDER) if path.endswith(".parquet")]
    if not tables:  # A web server may have no listing.
        usual = (
            f"{EPISODES_FOLDER}/chunk-{n // 1000:03d}/file-{n % 1000:03d}.parquet"
            for n in itertools.count()
        )
        tables = list(itertools.takewhile(folder.has, usual))
    if not tables and folder.has(f"{EPISODES_FOLDER}.parquet"):
        tables = [f"{EPISODES_FOLDER}.parquet"]
    if folder.has(EPISODES_JSONL) and not (info.is_v3 and tables):
        return [EPISODES_JSONL]
    return sorted(tables, key=lambda path: not _USUAL_NAME.search(path))


def read_catalog(folder: Folder, info: Info, notices: Notices) -> Catalog:
    if paths := listing_files(folder, info):
        read = _from_json_lines if paths == [EPISODES_JSONL] else _from_parquet
        tables = {path: read(folder.file(path)) for path in paths}
        return replace(_merge(folder, tables, notices), paths=tuple(paths))
    if info.total("total_episodes") == 0:
        return Catalog({}, np.empty(0, object))
    expected = EPISODES_FOLDER if info.is_v3 else EPISODES_JSONL
    usual = f"{EPISODES_FOLDER}/chunk-000/file-000.parquet" if info.is_v3 else EPISODES_JSONL
    others = [path for path in folder.walk("meta") if "chunk-" in path]
    raise DataError(
        f"{folder.locate(expected)} is missing, so the episodes are unknown. "
        + (
            renaming(usual, others)
            or "The recording was not finalised, or the download is incomplete."
        ),
        "missing-file",
    )


def _from_parquet(file: File) -> Catalog:
    with open_parquet(file) as parquet:
        names = list(filter(_WANTED.fullmatch, parquet.names))
        table = parquet.read([*names, "tasks"])
        numbers = {
            name: as_numpy(plain(table[name]).cast(pa.float64(), safe=False)) for name in names
        }
        tasks = (
            table["tasks"].to_pylist() if "tasks" in parquet.names else [None] * parquet.num_rows
        )
    return _checked(file, numbers, tasks)


def _from_json_lines(file: File) -> Catalog:
    rows = list(read_json_lines(file))
    names = filter(_WANTED.fullmatch, {name for _, row in rows for name in row})
    numbers = {name: np.array([_number(row, name, place) for place, row in rows]) for name in names}
    return _checked(file, numbers, [row.get("tasks") for _, row in rows])


def _number(row: dict[str, Any], name: str, place: str) -> float:
    return np.nan if row.get(name) is None else to_number(row[name], f"{place}: {name}")


def _checked(file: File, numbers: dict[str, Array], tasks: list[Any]) -> Catalog:
    numbers = {
        name.replace("data_", "data/", name.startswith("data_")): c for name, c in numbers.items()
    }
    catalog = Catalog(numbers, np.fromiter(_task_tuples(tasks), object, len(tasks)))
    if np.isnan(catalog.column("episode_index")).any():
        raise DataError(f"{file.path} lists an episode without its episode_index.", "bad-metadata")
    for name, column in numbers.items():
        given = column[~np.isnan(column)]
        is_bad = np.abs(given) >= 2**53
        if not name.endswith("timestamp"):
            is_bad |= (given != np.rint(given)) | (
                (given < 0) & (name in ("episode_index", "length"))
            )
        if is_bad.any():
            raise DataError(f"{file.path}: {name} cannot be {given[is_bad][0]:g}.", "bad-metadata")
    lengths = catalog.whole("length")
    limits.enforce(
        f"An episode's length in {file.path}", lengths.max(initial=0), limits.EPISODE_STEPS
    )
    limits.enforce(f"The row count of {file.path}", lengths.sum(), limits.DATASET_ROWS)
    return catalog


def _task_tuples(cells: Iterable[Any]) -> Iterable[tuple[str, ...]]:
    distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
    for cell in cells:
        texts = tuple(t for t in (cell if isinstance(cell, list) else [cell]) if isinstance(t, str))
        yield distinct.setdefault(texts, texts)


def _merge(folder: Folder, tables: dict[str, Catalog], notices: Notices) -> Catalog:
    """Each episode once. A table with the usual name wins over a stray one."""
    names = sorted({name for table in tables.values() for name in table.numbers})
    listed = Catalog(
        {name: np.concatenate([table.column(name) for table in tables.values()]) for name in names},
        np.concatenate([table.tasks for table in tables.values()]),
    )
    indices = listed.whole("episode_index")
    _, first, which = np.unique(indices, return_index=True, return_inverse=True)
    if len(first) == len(listed):
        return listed.take(first)

    paths = np.repeat(np.array(list(tables), object), [len(table) for table in tables.values()])
    for row in np.setdiff1d(np.arange(len(listed)), first):
        original = first[which[row]]
        twice = (
            f"{folder.path}: episode {indices[row]} is listed in {paths[original]} "
            f"and again in {paths[row]}"
        )
        values = np.array([column[[original, row]] for column in listed.numbers.values()])
        is_stray = _USUAL_NAME.search(paths[original]) and not _USUAL_NAME.search(paths[row])
        if not is_stray and not np.array_equal(values[:, 0], values[:, 1], equal_nan=True):
            raise DataError(f"{twice}, differently. Remove the wrong entry.", "bad-metadata")
        notices.add(
            "duplicate-listing", f"{twice}. Only the first is used.", episode=int(indices[row])
        )
    return listed.take(first)
