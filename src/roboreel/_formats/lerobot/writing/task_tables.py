"""The content of the files that number tasks and subtasks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.writing.arrow import tasks_table
from roboreel._formats.lerobot.writing.draft import parquet_writer
from roboreel._formats.lerobot.writing.listing import json_lines
from roboreel._storage.documents import read_json_lines, to_whole
from roboreel._storage.files import File

_OURS = ("task_index", "task", "__index_level_0__")


def write_texts(staged: Path, target: Path, texts: Sequence[str], kind: str = "task") -> None:
    """The table that is to replace `target`. What else that says of each task is kept."""
    old = File.at(str(target)) if kind == "task" and target.exists() else None
    if target.suffix == ".jsonl":
        rows = [{f"{kind}_index": index, kind: text} for index, text in enumerate(texts)]
        for place, row in read_json_lines(old) if old else ():
            own = rows[to_whole(row.get("task_index"), place)]
            own |= {name: value for name, value in row.items() if name not in own}
        staged.write_bytes(json_lines(rows))
        return
    table = tasks_table(texts, kind)
    table = _with_further_columns(table, old) if old else table
    with parquet_writer(staged, table.schema) as writer:
        writer.write_table(table)


def _with_further_columns(table: pa.Table, old: File) -> pa.Table:
    with open_parquet(old) as parquet:
        before = parquet.read()
    is_numbered = "task_index" in before.column_names
    indices = before["task_index"].to_pylist() if is_numbered else range(len(before))
    rows = {int(index): row for row, index in enumerate(indices)}
    taken = pa.array([rows.get(index) for index in range(len(table))], pa.int64())
    for name in before.column_names:
        if name not in _OURS:
            table = table.append_column(name, before[name].take(taken))
    return table
