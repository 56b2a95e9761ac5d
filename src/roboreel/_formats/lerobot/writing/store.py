"""A dataset folder that takes episodes, one at a time.

An episode's files are finished in a staging folder and then renamed into place, the listing last
but for info.json. At every moment in between, the folder is a sound dataset without that episode.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from roboreel._core.errors import UsageError, WriteError
from roboreel._core.notices import warn
from roboreel._formats.lerobot.catalog import EPISODES_JSONL
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._formats.lerobot.paths import fill
from roboreel._formats.lerobot.tasks import TASKS_JSONL, TASKS_PARQUET
from roboreel._formats.lerobot.writing import listing
from roboreel._formats.lerobot.writing.draft import Draft, parquet_writer
from roboreel._formats.lerobot.writing.layout import STAGING, V3_EPISODES, Layout, loose_pointer
from roboreel._formats.lerobot.writing.ownership import (
    detach,
    first_content,
    require_no_linked_folders,
)
from roboreel._formats.lerobot.writing.packing import pack
from roboreel._formats.lerobot.writing.resuming import NEXT_INFO, Totals, take_stock
from roboreel._formats.lerobot.writing.task_tables import write_texts
from roboreel._storage.durable import flush, place, writing
from roboreel._storage.locks import FileLock

UNHARMED = "The episodes saved before are unharmed."


def lock_folder(root: Path) -> FileLock:
    """Make the folder if need be, and become its only writer."""
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock.take(root)
    if lock is None:
        raise WriteError(f"{root} is being written by another writer. Close that one first.")
    if not lock.is_real:
        warn(f"The file system of {root} has no locks, so nothing keeps a second writer out.")
    return lock


class Store:
    """For one thread, which holds the folder's lock. Without `sync`, only closing flushes files."""

    def __init__(self, root: Path, layout: Layout, *, sync: bool = True) -> None:
        self.root, self.layout, self._sync = root, layout, sync
        self._staging = root / STAGING
        with writing(root):
            require_no_linked_folders(root)
            if (root / INFO_PATH).exists():
                self.totals = take_stock(root, layout)
            else:
                _require_empty(root)
                self.totals = Totals()
            shutil.rmtree(self._staging, ignore_errors=True)
            self._staging.mkdir()
            self._put(INFO_PATH, self._info(self.totals))

    def add_tasks(self, texts: Iterable[str]) -> None:
        """Number tasks ahead of their use."""
        tasks = list(dict.fromkeys([*self.totals.tasks, *texts]))
        with writing(self.root, UNHARMED):
            self._put_tasks(tasks)
        self.totals.tasks = {text: index for index, text in enumerate(tasks)}

    def draft(self) -> Draft:
        totals = self.totals
        return Draft(self._staging, self.layout, totals.episodes, totals.frames, totals.tasks)

    def commit(
        self,
        draft: Draft,
        statistics: listing.FeatureStatistics,
        overall: listing.FeatureStatistics,
        extra: Mapping[str, Any],
    ) -> None:
        """Add a draft with its own `statistics`; `overall` are the dataset's from now on."""
        layout, before = self.layout, self.totals
        pointer = loose_pointer(before.loose)
        after = before.plus(draft)
        with (
            writing(f"Episode {draft.episode} of {self.root}", UNHARMED),
            contextlib.ExitStack() as undo,
        ):
            draft.finish()
            stats = self._stage("stats", listing.json_bytes(listing.stats_as_lists(overall)))
            info = self._stage(NEXT_INFO, self._info(after))
            for key in layout.video_keys:
                self._add(draft.video_path(key), layout.path(key, draft.episode, pointer), undo)
            if draft.new_tasks:
                self._put_tasks(list(after.tasks))
            rows_path = layout.path(None, draft.episode, pointer)
            if layout.is_v3:
                entry = listing.v3_entry(draft, layout, pointer, statistics, extra, before.schema)
                after.schema = entry.schema
                staged = self._stage_table("entry", entry)
                self._add(draft.rows_path, rows_path, undo)
                self._add(
                    staged, fill(V3_EPISODES, chunk_index=pointer[0], file_index=pointer[1]), undo
                )
            else:
                own = listing.v2_statistics(draft, statistics)
                self._append(listing.EPISODE_STATS_JSONL, own, undo)
                self._add(draft.rows_path, rows_path, undo)
                self._append(EPISODES_JSONL, listing.v2_entry(draft, extra), undo)
            place(stats, self.root / listing.STATS_PATH, sync=self._sync)
            place(info, self.root / INFO_PATH, sync=self._sync)
            undo.pop_all()
            self.totals = after

    def pack(self) -> None:
        """Gather the episodes' own files into files of the stated sizes."""
        with writing(f"The packed files of {self.root}", UNHARMED):
            self._put(INFO_PATH, self._info(self.totals))
            if self.layout.is_v3 and self.totals.loose:
                pack(self.root, self.layout)

    def close(self, statistics: listing.FeatureStatistics | None) -> None:
        with writing(self.root / listing.STATS_PATH, UNHARMED):
            if statistics is not None:
                self._put(
                    listing.STATS_PATH, listing.json_bytes(listing.stats_as_lists(statistics), 4)
                )
            if not self._sync:
                for path in self.root.rglob("*"):
                    flush(path)
            shutil.rmtree(self._staging)

    def _info(self, totals: Totals) -> bytes:
        return listing.json_bytes(
            self.layout.info(totals.episodes, totals.frames, len(totals.tasks)), 4
        )

    def _put_tasks(self, tasks: list[str]) -> None:
        target = self.root / (TASKS_PARQUET if self.layout.is_v3 else TASKS_JSONL)
        write_texts(self._staging / "tasks", target, tasks)
        place(self._staging / "tasks", target, sync=self._sync)

    def _stage(self, name: str, content: bytes) -> Path:
        (self._staging / name).write_bytes(content)
        return self._staging / name

    def _stage_table(self, name: str, table: pa.Table) -> Path:
        with parquet_writer(self._staging / name, table.schema) as writer:
            writer.write_table(table)
        return self._staging / name

    def _put(self, path: str, content: bytes) -> None:
        place(self._stage("next", content), self.root / path, sync=self._sync)

    def _add(self, staged: Path, path: str, undo: contextlib.ExitStack) -> None:
        target = self.root / path
        if os.path.lexists(target):
            raise WriteError(f"{target} is in the way, though no listed episode uses it. Move it.")
        undo.callback(target.unlink, missing_ok=True)
        place(staged, target, sync=self._sync)

    def _append(self, path: str, row: Mapping[str, Any], undo: contextlib.ExitStack) -> None:
        """One write call, which a kill cannot split."""
        target = self.root / path
        detach(target)
        with target.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            undo.callback(os.truncate, target, size)
            lacks_newline = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            line = b"\n" * bool(lacks_newline) + listing.json_bytes(row)
            while line:
                line = line[file.write(line) :]
        if self._sync:
            flush(target)


def _require_empty(root: Path) -> None:
    if other := first_content(root):
        raise UsageError(
            f"{root} holds {other} but is no LeRobot dataset. Give a new or empty folder."
        )
