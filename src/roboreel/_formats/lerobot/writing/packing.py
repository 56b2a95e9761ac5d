"""Gathering a v3.0 dataset's files of one episode each into files of the stated sizes.

Videos are joined under new names, which nothing refers to yet. `data/` and `meta/episodes/` are
rebuilt in the staging folder and each swapped in with one system call, since LeRobot reads every
file in them. Between the two swaps the rows' pointers are stale, which no reader depends on.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import re
import shutil
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from roboreel._core.threads import core_count, map_ahead
from roboreel._formats.lerobot.catalog import EPISODES_FOLDER
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.paths import fill
from roboreel._formats.lerobot.writing.draft import parquet_writer
from roboreel._formats.lerobot.writing.layout import LOOSE_CHUNK, STAGING, V3_EPISODES, Layout
from roboreel._media.container import VideoFile
from roboreel._media.remux import Cut, can_follow, join
from roboreel._storage.durable import exchange, flush, place
from roboreel._storage.files import File
from roboreel._storage.folders import Folder

_NUMBERS = re.compile(r"chunk-(\d+)/file-(\d+)\.\w+$")
_ROW_GROUP_BYTES = 8 << 20
_PLACED = "placed"
"""In the staging folder, a second link to each joined video: the proof that it is ours."""
_Pointer = tuple[int, int]

log = logging.getLogger("roboreel")


def pack(root: Path, layout: Layout) -> None:
    staging = root / STAGING
    tables = _files(root, EPISODES_FOLDER)
    loose = [path for path, pointer in tables.items() if pointer[0] >= LOOSE_CHUNK]
    if not _can_swap(staging):
        log.warning("%s keeps a file for each episode: its file system cannot swap folders.", root)
        return
    entries = pa.concat_tables(_read(root / path) for path in loose)
    pointers = [tables[path] for path in loose]
    changes = _pack_rows(root, layout, pointers)
    cameras = map_ahead(
        lambda key: _pack_videos(root, layout, key, pointers, tables.keys() - loose),
        layout.video_keys,
        threads=core_count(),
        wait=True,
    )
    for changed in cameras:
        changes |= changed
    table_pointer = next(_free_pointers(tables.values(), layout))
    changes |= _pointer_columns("meta/episodes", [table_pointer] * len(loose))
    for name, values in changes.items():
        if name in entries.column_names:
            field = entries.field(name)
            entries = entries.set_column(
                entries.column_names.index(name), field, pa.array(values).cast(field.type)
            )
    _link_all_but(root, EPISODES_FOLDER, [root / path for path in loose])
    _write(
        staging / fill(V3_EPISODES, chunk_index=table_pointer[0], file_index=table_pointer[1]),
        [entries],
    )
    exchange(staging / "data", root / "data")
    finish_packing(root)
    _remove_loose_videos(root, layout, pointers, keep=())


def finish_packing(root: Path) -> None:
    """Swap in the new episode tables, if the rows are packed and the tables are not."""
    rows, tables = (
        any(chunk >= LOOSE_CHUNK for chunk, _ in _files(root, folder).values())
        for folder in ("data", EPISODES_FOLDER)
    )
    if tables and not rows:
        exchange(root / STAGING / EPISODES_FOLDER, root / EPISODES_FOLDER)


def remove_packing_leftovers(root: Path, layout: Layout, keep: Collection[str]) -> None:
    """After a kill: joined videos that were not listed yet, or else the ones they were made of."""
    staging = root / STAGING
    for path in Folder(str(staging / _PLACED)).walk():
        target = root / path
        if path not in keep and target.exists() and target.samefile(staging / _PLACED / path):
            target.unlink()
    swapped_out = _files(staging, EPISODES_FOLDER).values()
    _remove_loose_videos(root, layout, [p for p in swapped_out if p[0] >= LOOSE_CHUNK], keep)


def _remove_loose_videos(
    root: Path, layout: Layout, pointers: list[_Pointer], keep: Collection[str]
) -> None:
    for key in layout.video_keys:
        for path in {layout.path(key, 0, pointer) for pointer in pointers}.difference(keep):
            (root / path).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                (root / path).parent.rmdir()


def _pack_rows(root: Path, layout: Layout, pointers: list[_Pointer]) -> dict[str, Sequence[Any]]:
    paths = [root / layout.path(None, 0, pointer) for pointer in pointers]
    free, packed = _free_pointers(_files(root, "data").values(), layout), []
    _link_all_but(root, "data", paths)
    for group in _groups([path.stat().st_size for path in paths], layout.file_bytes("data")):
        pointer = next(free)
        _write(
            root / STAGING / layout.path(None, 0, pointer), _row_groups([paths[i] for i in group])
        )
        packed += [pointer] * len(group)
    return _pointer_columns("data", packed)


def _pack_videos(
    root: Path, layout: Layout, key: str, pointers: list[_Pointer], packed_tables: Collection[str]
) -> dict[str, Sequence[Any]]:
    prefix = f"videos/{key}"
    names = [f"{prefix}/chunk_index", f"{prefix}/file_index"]
    listed = (_read(root / path, names).select(names).to_pydict() for path in packed_tables)
    used = [pointer for table in listed for pointer in zip(*table.values(), strict=True)]
    free = _free_pointers([*used, *_files(root, prefix).values()], layout)
    videos = [VideoFile.whole(File.at(str(root / layout.path(key, 0, p)))) for p in pointers]
    packed: list[_Pointer] = []
    starts: list[float] = []
    stops: list[float] = []
    runs = itertools.accumulate(int(not can_follow(video)) for video in videos)
    kinds = [(video.index.codec, run) for video, run in zip(videos, runs, strict=True)]
    for group in _groups([video.size for video in videos], layout.file_bytes("video"), kinds):
        pointer = next(free)
        staged = root / STAGING / f"packed-{layout.video_keys.index(key)}.mp4"
        cuts = [Cut(videos[i], range(len(videos[i].index))) for i in group]
        join(staged, cuts, layout.fps)
        path = layout.path(key, 0, pointer)
        (proof := root / STAGING / _PLACED / path).parent.mkdir(parents=True, exist_ok=True)
        os.link(staged, proof)
        place(staged, root / path)
        times = (np.cumsum([0, *(len(each.packets) for each in cuts)]) / layout.fps).tolist()
        packed = packed + [pointer] * len(group)
        starts = starts + times[:-1]
        stops = stops + times[1:]
    times_of = {f"{prefix}/from_timestamp": starts, f"{prefix}/to_timestamp": stops}
    return _pointer_columns(prefix, packed) | times_of


def _groups(
    sizes: list[int], most: float, kinds: Sequence[Hashable] | None = None
) -> Iterator[range]:
    """Runs of one kind that stay within `most` together, or are a single item."""
    start = total = 0
    for i, size in enumerate(sizes):
        if i > start and (total + size > most or (kinds and kinds[i] != kinds[start])):
            yield range(start, i)
            start, total = i, 0
        total += size
    yield range(start, len(sizes))


def _row_groups(paths: list[Path]) -> Iterator[pa.Table]:
    """The files' rows, in tables large enough to read back quickly and small enough to hold."""
    waiting, size = [], 0
    for path in paths:
        with open_parquet(File.at(str(path))) as parquet:
            for group in range(len(parquet.group_starts) - 1):
                waiting.append(parquet.read(groups=range(group, group + 1)))
                size += waiting[-1].nbytes
                if size >= _ROW_GROUP_BYTES:
                    yield pa.concat_tables(waiting)
                    waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _read(path: Path, names: list[str] | None = None) -> pa.Table:
    with open_parquet(File.at(str(path))) as parquet:
        return parquet.read(names)


def _write(path: Path, tables: Iterable[pa.Table]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or stack.enter_context(parquet_writer(path, table.schema))
            writer.write_table(table)
    for written in (path, *path.parents[:2]):
        flush(written)


def _files(root: Path, folder: str) -> dict[str, _Pointer]:
    matches = ((path, _NUMBERS.search(path)) for path in Folder(str(root)).walk(folder))
    return {path: (int(match[1]), int(match[2])) for path, match in matches if match}


def _free_pointers(used: Iterable[_Pointer], layout: Layout) -> Iterator[_Pointer]:
    chunk, file = max((pointer for pointer in used if pointer[0] < LOOSE_CHUNK), default=(0, -1))
    while True:
        is_full = file + 1 >= layout.chunks_size and chunk + 1 < LOOSE_CHUNK
        chunk, file = (chunk + 1, 0) if is_full else (chunk, file + 1)
        yield chunk, file


def _pointer_columns(prefix: str, pointers: list[_Pointer]) -> dict[str, Sequence[Any]]:
    chunks, files = zip(*pointers, strict=True)
    return {f"{prefix}/chunk_index": chunks, f"{prefix}/file_index": files}


def _link_all_but(root: Path, folder: str, loose: Iterable[Path]) -> None:
    """Start a folder's new version with hard links to all in it but the `loose` files."""
    left_out = set(loose)
    emptied = {
        parent
        for parent in {path.parent for path in left_out}
        if left_out.issuperset(parent.iterdir())
    }
    left_out |= emptied
    shutil.copytree(
        root / folder,
        root / STAGING / folder,
        symlinks=True,
        ignore=lambda at, names: [name for name in names if Path(at, name) in left_out],
        copy_function=os.link,
    )


def _can_swap(staging: Path) -> bool:
    first, second = staging / "first", staging / "second"
    for folder in (first, second):
        folder.mkdir()
    (first / "file").touch()
    try:
        os.link(first / "file", second / "file")
    except (PermissionError, NotImplementedError):
        return False
    return exchange(first, second)
