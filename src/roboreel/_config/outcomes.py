"""The episodes that a config's `success_key` marks as failed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow.parquet as pq

from roboreel._config.directories import Directory
from roboreel._core.arrays import starts_of
from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import warn
from roboreel._source.source import Source


def failed_episodes(directory: Directory) -> frozenset[int]:
    """By `episode_index`: those in which the key is ever false or 0, or has no value."""
    source, where = directory.source, f"{directory.entry.where}.success_key"
    if (key := directory.entry.settings.success_key) is None:
        return frozenset()
    if key in source.features:
        outcomes = _from_steps(source, key)
    else:
        outcomes = _from_metadata(source, key) or _from_statistics(directory, key)
    if not outcomes:
        warn(
            f"{where}: {source.name} has no {key}, so all of its episodes are kept."
            f" {suggest(key, source.features)}"
        )
    return frozenset(n for n, value in outcomes.items() if not _is_true(value, key))


def _is_true(value: Any, key: str) -> bool:
    if value is None:
        return False
    if (values := np.asarray(value)).dtype.kind not in "biuf":
        raise UsageError(f"success_key: {key} should hold flags or numbers, found {value!r:.80}.")
    return bool((values > 0).all())


def _from_steps(source: Source, key: str) -> dict[int, Any]:
    found = {}
    for positions in source.read_groups(source.scan_all()):
        steps, starts = source.read(positions, [key])[key], starts_of(source.lengths[[*positions]])
        for position, start, stop in zip(positions, starts, starts[1:], strict=False):
            found[int(source.episode_indices[position])] = steps[start:stop]
    return found


def _from_metadata(source: Source, key: str) -> dict[int, Any]:
    numbers = enumerate(source.episode_indices.tolist())
    found = {number: source.reader.metadata(position).get(key) for position, number in numbers}
    return found if any(value is not None for value in found.values()) else {}


def _from_statistics(directory: Directory, key: str) -> dict[int, Any]:
    """LeRobot v3 lists each episode's least value, even of a column that was dropped since."""
    folder, column, found = directory.folder, f"stats/{key}/min", dict[int, Any]()
    for name in folder.walk("meta/episodes"):
        if name.endswith(".parquet"):
            file = pq.ParquetFile(folder.file(name).open_for_arrow())
            if column in file.schema_arrow.names:
                table = file.read(["episode_index", column]).to_pydict()
                found |= zip(table["episode_index"], table[column], strict=True)
    return found
