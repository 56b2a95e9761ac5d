"""A table's rows as spans of the recordings that they speak of."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from roboreel._core.errors import DataError, suggest
from roboreel._core.notices import Notices
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.cuts.table import Row
from roboreel._formats.messages.episodes import EpisodeFiles

_SHORTEST = SECOND // 1000


class Extent(NamedTuple):
    """A recording's names, and its first and last time."""

    names: Sequence[str]
    first: int
    last: int
    aliases: Sequence[str]
    """They count where no recording has such a name."""


def aliases_of(recording: EpisodeFiles, table: str) -> list[str]:
    """Its bare name, and its path from the table. A bag of one file also goes by that file."""
    paths = [recording.path, *([] if recording.files[1:] else [recording.files[0].path])]
    below = (path.removeprefix(recording.root).lstrip("/") for path in paths)
    relative = (os.path.relpath(path, os.path.dirname(table)) for path in paths)
    return [*paths, *below, *relative, *map(os.path.basename, [recording.name, *paths])]


def place_rows(
    rows: Sequence[Row], extents: Mapping[int, Extent], times: str | None, notices: Notices
) -> dict[int, list[Span]]:
    """Each recording's spans, in the table's order.

    Without `times`, the one way to read them in which every row meets a recording is taken.
    """
    by_name, by_alias = defaultdict(set), defaultdict(set)
    for number, extent in extents.items():
        for name in extent.names:
            by_name[name].add(number)
        for name in filter(None, extent.aliases):
            by_alias[name].add(number)
    by_name = by_alias | by_name
    rows = _of_known_files(rows, by_name, notices)
    named = [by_name[row.file] if row.file else {*extents} for row in rows]
    readings = {
        way: [_meetings(row, own, extents, way) for row, own in zip(rows, named, strict=True)]
        for way in ([times] if times else ["elapsed", "seconds", "nanoseconds"])
    }
    misses = {way: sum(not found for found in each) for way, each in readings.items()}
    way, *others = (way for way in readings if misses[way] == min(misses.values()))
    spans, placed = defaultdict(list), list[tuple[int, int, int, str]]()
    for row, own, found in zip(rows, named, readings[way], strict=True):
        if len(found) != 1:
            raise _misplaced(row, [extents[n] for n in sorted(found or own)], len(found))
        ((number, (start, end)),) = found.items()
        placed.append((number, start, end, row.place))
        metadata = {"stop": None} | row.metadata
        spans[number].append(Span(start, end, metadata=metadata, task=row.task))
    if other := next((other for other in others if readings[other] != readings[way]), None):
        raise DataError(
            f"{rows[0].place}: its times fit the recording both as {way} and as {other}. Under"
            " episodes, set times: elapsed for seconds since the recording began, or seconds or"
            " nanoseconds for times on its clock.",
            "bad-table",
        )
    for (one, _, end, place), (number, start, _, later) in itertools.pairwise(sorted(placed)):
        if one == number and start < end:
            notices.add("overlapping-spans", f"{later} overlaps {place}. Both are episodes.")
    return spans


def _of_known_files(rows: Sequence[Row], names: Collection[str], notices: Notices) -> list[Row]:
    """One table may serve a folder of which only a part is opened."""
    known = [row for row in rows if not row.file or row.file in names]
    if stray := next((row for row in rows if row.file and row.file not in names), None):
        fault = f"{stray.place} speaks of {stray.file!r}, which is no recording here."
        remedy = suggest(str(stray.file), names)
        if not known:
            raise DataError(f"{fault} {remedy}", "bad-table")
        notices.add(
            "bad-table", f"{fault} {len(rows) - len(known)} such rows are skipped. {remedy}"
        )
    return known


def _meetings(
    row: Row, numbers: set[int], extents: Mapping[int, Extent], way: str
) -> dict[int, tuple[int, int]]:
    unit = Decimal(1 if way == "nanoseconds" else SECOND)
    start, end = round(row.start * unit), round(row.end * unit)
    found = {}
    for number in numbers if end - start >= _SHORTEST and end < 2**62 else ():
        _, first, last, _ = extents[number]
        origin = first if way == "elapsed" else 0
        if origin + start <= last and first < origin + end < 2**62:
            found[number] = origin + start, origin + end
    return found


def _misplaced(row: Row, extents: Sequence[Extent], count: int) -> DataError:
    names, first, last, _ = extents[0]
    fault = (
        f"fits both {names[0]} and {extents[1].names[0]}. Say which in a column named file."
        if count
        else f"lies in no recording: {names[0]} runs for {(last - first) / SECOND:,.3f} s, from"
        f" {first / SECOND:,.3f} s on its clock. Correct the row, or take it out."
    )
    return DataError(f"{row.place}: the span from {row.start} to {row.end} {fault}", "bad-table")
