"""Taking up an existing dataset: clearing what a killed writer left, and counting the rest."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roboreel._core.errors import UsageError
from roboreel._core.notices import without_warnings
from roboreel._formats.lerobot.catalog import EPISODES_FOLDER
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.lerobot.writing import listing
from roboreel._formats.lerobot.writing.draft import Draft
from roboreel._formats.lerobot.writing.layout import LOOSE_CHUNK, STAGING, Layout, loose_pointer
from roboreel._formats.lerobot.writing.ownership import require_all_listed
from roboreel._formats.lerobot.writing.packing import finish_packing, remove_packing_leftovers
from roboreel._storage.documents import read_json_lines
from roboreel._storage.durable import replacing
from roboreel._storage.folders import Folder

NEXT_INFO = "info"
"""In the staging folder from before an episode's first file is placed until after its last."""


@dataclass
class Totals:
    episodes: int = 0
    frames: int = 0
    loose: int = 0
    """Episodes that are not packed yet."""
    tasks: dict[str, int] = field(default_factory=dict)
    schema: pa.Schema | None = None
    """That of the episode tables."""

    def plus(self, draft: Draft) -> Totals:
        return dataclasses.replace(
            self,
            episodes=self.episodes + 1,
            frames=self.frames + draft.length,
            loose=self.loose + 1,
            tasks=self.tasks | draft.tasks if draft.new_tasks else self.tasks,
        )


def take_stock(root: Path, layout: Layout) -> Totals:
    was_killed = (root / STAGING).exists()
    if was_killed and layout.is_v3:
        finish_packing(root)
    with without_warnings():
        source = LeRobotReader(Folder(str(root)))
        source.scan(range(len(source.catalog)))
        in_use = {path for files in source.episode_files() for path in files.layout}
    tables = [path for path in source.folder.walk(EPISODES_FOLDER) if path.endswith(".parquet")]
    schema = pq.read_schema(root / tables[0]) if tables and layout.is_v3 else None
    _require_regular(source, layout, schema)
    count = len(source.catalog)
    loose = int((source.catalog.whole("data/chunk_index") >= LOOSE_CHUNK).sum())
    if was_killed and layout.is_v3:
        remove_packing_leftovers(root, layout, keep=in_use)
    if _was_saving(source):
        _remove_unsaved(source.folder, layout, count, loose, keep=in_use)
    require_all_listed(root, in_use)
    return Totals(
        episodes=count,
        frames=int(source.info.lengths.sum()),
        loose=loose,
        tasks={text: index for index, text in sorted(source.tasks.items())},
        schema=schema,
    )


def _require_regular(source: LeRobotReader, layout: Layout, schema: pa.Schema | None) -> None:
    """New episodes can only be numbered and placed in a dataset that follows the format."""
    faults = [
        notice.message
        for notice in source.notices.everything()
        if notice.code not in ("stale-totals", "unfinished")
    ]
    if not np.array_equal(source.episode_indices, np.arange(len(source.catalog))):
        faults.append("Its episodes are not numbered 0, 1, 2, ...")
    if sorted(source.tasks) != list(range(len(set(source.tasks.values())))):
        faults.append("Its tasks are not distinct and numbered 0, 1, 2, ...")
    usual = layout.info(0, 0, 0)
    if any(
        usual[key] and source.meta.raw.get(key) not in (None, usual[key])
        for key in ("data_path", "video_path")
    ):
        faults.append("Its files are not named in the usual way.")
    if layout.is_v3 and len(source.catalog):
        faults += _listing_faults(source, layout, schema)
    if faults:
        raise UsageError(
            f'{source.name} cannot be added to as it is. {faults[0]} Run "roboreel convert" '
            "to get a regular copy, and record into that."
        )


def _listing_faults(
    source: LeRobotReader, layout: Layout, schema: pa.Schema | None
) -> Iterator[str]:
    """New entries take the types of the old, so those must be able to hold them."""
    types = {field.name: field.type for field in schema or ()}
    videos = [f"videos/{key}" for key in layout.video_keys]
    wholes = [f"{prefix}/{n}_index" for prefix in ("data", *videos) for n in ("chunk", "file")]
    for name in ("episode_index", "length", *wholes):
        is_integer = pa.types.is_integer(types.get(name, pa.null()))
        if not is_integer or source.catalog.whole(name).min() < 0:
            yield f"Its episodes do not all have a {name} that is stored as an integer."
    for name in (f"{prefix}/{end}_timestamp" for prefix in videos for end in ("from", "to")):
        if not pa.types.is_floating(types.get(name, pa.null())):
            yield f"Its episodes have no {name} that is stored as a float."


def _was_saving(source: LeRobotReader) -> bool:
    """Whether a writer was killed while it placed the files of an episode that never counted."""
    has_lost_episodes = (source.meta.total("total_episodes") or 0) > len(source.catalog)
    return source.folder.has(f"{STAGING}/{NEXT_INFO}") and not has_lost_episodes


def _remove_unsaved(
    folder: Folder, layout: Layout, count: int, loose: int, keep: Collection[str]
) -> None:
    for key in (None, *layout.video_keys):
        if (path := layout.path(key, count, loose_pointer(loose))) not in keep:
            Path(folder.locate(path)).unlink(missing_ok=True)
    if not layout.is_v3 and folder.has(listing.EPISODE_STATS_JSONL):
        rows = [row for _, row in read_json_lines(folder.file(listing.EPISODE_STATS_JSONL))]
        with replacing(Path(folder.locate(listing.EPISODE_STATS_JSONL))) as staged:
            staged.write_bytes(
                listing.json_lines([r for r in rows if r.get("episode_index") != count])
            )
