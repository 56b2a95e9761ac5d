"""Notices for the totals and offsets in meta/ that do not follow from the episodes' lengths."""

from __future__ import annotations

from roboreel._core.arrays import starts_of
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.info import INFO_PATH, Info
from roboreel._source.reader import DatasetInfo


def compare_totals(meta: Info, catalog: Catalog, info: DatasetInfo) -> None:
    found = {"total_episodes": len(catalog), "total_frames": int(info.lengths.sum())}
    for name, count in found.items():
        if (stated := meta.total(name)) not in (None, count):
            info.notices.add(
                "stale-totals",
                f"{info.name}: {name} in {INFO_PATH} is {stated}, but the listed episodes "
                f"make {count}. The episodes are believed.",
            )
    starts = catalog.whole("dataset_from_index")
    if ((starts >= 0) & (starts != starts_of(info.lengths)[:-1])).any():
        info.notices.add(
            "wrong-offsets",
            f"{info.name}: dataset_from_index does not follow from the episodes' lengths. "
            "Rows are found by their own episode_index instead.",
        )
