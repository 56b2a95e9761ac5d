"""Whether a dataset's stored statistics are true."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._formats.lerobot.writing.listing import EPISODE_STATS_JSONL, STATS_PATH
from roboreel._formats.messages.mapping import ACTION
from roboreel._source.reader import Reader
from roboreel._statistics.summary import Statistics
from roboreel._storage.documents import read_json_lines
from roboreel._storage.folders import Folder
from roboreel._tools.check.findings import Finding
from roboreel._tools.stored_relative import find_relative
from roboreel._tools.stored_statistics import read_stored, stored_numbers

_STATISTICS_TOLERANCE = 0.005
"""As a share of a dimension's range."""


def stored_statistics(source: Reader, statistics: Mapping[str, Statistics]) -> Iterator[Finding]:
    if (folder := source.extras().folder) is None:
        return
    try:
        stored, path = read_stored(source), STATS_PATH
        if not stored and folder.has(EPISODE_STATS_JSONL):
            stored, path = _pooled(folder, source.info.features), EPISODE_STATS_JSONL
    except DataError as error:
        yield Finding("stored-statistics", "warning", str(error))
        return
    keys = statistics.keys() & stored.keys() - STANDARD_FEATURES.keys()
    if ACTION in keys and (relative := find_relative(source)):
        keys.remove(ACTION)
        stale = "" if relative.is_current else " They do not quite fit the data as it is now."
        yield Finding("relative-statistics", "warning", f"{relative}.{stale}", None, ACTION)
    for key in sorted(keys):
        wrong = list(_differences(statistics[key], stored[key]))
        if wrong:
            yield Finding(
                "stored-statistics",
                "warning",
                f"{path} is wrong for {key}: {'; '.join(wrong[:3])}.",
                None,
                key,
            )


def _differences(found: Statistics, stored: Any) -> Iterator[str]:
    spread, size = found["max"] - found["min"], np.abs(found["mean"])
    allowed = (_STATISTICS_TOLERANCE * spread + 1e-5 * size + 1e-6).ravel()
    for name, ours in found.items():
        theirs = stored_numbers(stored, name)
        if name == "count" or theirs is None or theirs.size != ours.size:
            continue
        is_near = np.abs(theirs.ravel() - ours.ravel()) <= allowed
        if (is_off := ~is_near & ~(np.isnan(theirs.ravel()) & np.isnan(ours.ravel()))).any():
            place = int(is_off.argmax())
            yield f"{name}[{place}] is {theirs.flat[place]:.5g}, not {ours.flat[place]:.5g}"


def _pooled(folder: Folder, keys: Iterable[str]) -> dict[str, Any]:
    """The extremes and means that LeRobot would make of v2.1's statistics by episode."""
    rows = [row.get("stats") for _, row in read_json_lines(folder.file(EPISODE_STATS_JSONL))]
    pooled = {}
    for key in keys:
        own = {
            name: [stored_numbers(row.get(key), name) for row in rows if isinstance(row, dict)]
            for name in ("min", "max", "mean", "count")
        }
        shapes = {
            name: {None if each is None else each.shape for each in listed}
            for name, listed in own.items()
        }
        if (
            all(len(found) == 1 and None not in found for found in shapes.values())
            and shapes["count"] == {(1,)}
            and np.sum(own["count"]) > 0
        ):
            mean = np.average(own["mean"], axis=0, weights=np.ravel(own["count"]))
            pooled[key] = {
                "min": np.min(own["min"], axis=0),
                "max": np.max(own["max"], axis=0),
                "mean": mean,
            }
    return pooled
