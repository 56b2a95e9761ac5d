"""The episodes of some recordings: each recording whole, or the spans that a mapping cuts."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from roboreel._core.errors import DataError, suggest
from roboreel._core.notices import Notices
from roboreel._formats.messages.cuts.finding import extent, find_spans
from roboreel._formats.messages.cuts.placing import Extent, aliases_of, place_rows
from roboreel._formats.messages.cuts.settings import Cuts, Mark
from roboreel._formats.messages.cuts.span import WHOLE, Span
from roboreel._formats.messages.cuts.table import read_table
from roboreel._formats.messages.digests import mapping_digest
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.roots import Joined
from roboreel._formats.messages.streams import Streams
from roboreel._storage.cache_home import digest
from roboreel._storage.files import File
from roboreel._storage.lru import LRUCache
from roboreel._storage.records import Record, remembered

_RECORD_FORMAT = 5
"""Raise it when a cached survey or alignment would say something else. Conversions go on."""
_OPEN_RECORDINGS = 8
_SHOWN = 10


class Entry(NamedTuple):
    recording: int
    span: Span = WHOLE
    number: int | None = None
    """Its place among the spans of a recording that is cut."""
    fault: DataError | None = None
    """Why its recording cannot be cut."""


class Catalog:
    """Thread-safe, and it pickles. What it finds out about an episode is kept in the cache."""

    def __init__(
        self, recordings: Sequence[Joined], mapping: McapMapping, notices: Notices
    ) -> None:
        self.recordings, self._mapping, self._notices = list(recordings), mapping, notices
        self.mapping_key = mapping_digest(mapping)
        self._open: LRUCache[Streams] = LRUCache(1)
        if (cuts := mapping.episodes) is None:
            self.entries = list(map(Entry, range(len(recordings))))
            return
        found = self._tabled(cuts, cuts.table) if cuts.table else self._found(cuts)
        self.entries = [entry for each in enumerate(found) for entry in self._entries(*each)]
        if cuts.keep and self.entries:
            self.entries = _with_stop(self.entries, cuts.keep)
        if not self.entries:
            said = [notice.message for notice in notices.about(None)][:2]
            fault = f"{self.path(0)} has no episode with both a start and a stop."
            raise DataError(" ".join([fault, *said]), "no-episodes")

    def release(self) -> None:
        """Drop the numbers that aligning has read. Frames are then read from many recordings."""
        self._open = LRUCache(_OPEN_RECORDINGS if self._mapping.episodes else 1)

    def path(self, recording: int) -> str:
        return self.recordings[recording].file_sets[0].path

    def names(self, position: int) -> tuple[str, ...]:
        recording, _, number, _ = self.entries[position]
        names = self.recordings[recording].file_sets[0].names
        return names if number is None else tuple(f"{name}#{number}" for name in names)

    def recording(self, recording: int) -> Recording:
        self.recordings[recording].require_whole()
        return Recording(self.recordings[recording].file_sets, quiet=True)

    def streams(self, recording: int) -> Streams:
        return self._open.get(recording, lambda: Streams(self.recording(recording), self._mapping))

    def version(self, position: int) -> str:
        recording, span, _, _ = self.entries[position]
        cut = "" if span.is_whole else f" {digest(span.start, span.end, span.task)}"
        return self._version(recording) + cut

    def of_episode(
        self, what: str, position: int, given: str, make: Callable[[Streams, Span], Record]
    ) -> Record:
        recording, span, number, fault = self.entries[position]
        if fault is not None:
            raise fault
        what = what if number is None else f"{what} of span {number}"
        version = f"{given} {self.version(position)}"
        return self._remembered(what, recording, version, lambda streams: make(streams, span))

    def of_recording(self, what: str, recording: int, make: Callable[[Streams], Record]) -> Record:
        return self._remembered(what, recording, f" {self._version(recording)}", make)

    def _remembered(
        self, what: str, recording: int, version: str, make: Callable[[Streams], Record]
    ) -> Record:
        self.recordings[recording].require_whole()
        paths = [part.files[0].path for part in self.recordings[recording].file_sets]
        return remembered(
            f"{what} of {paths} under {self.mapping_key}",
            f"{_RECORD_FORMAT} {version}",
            lambda: make(self.streams(recording)),
        )

    def _version(self, recording: int) -> str:
        return " ".join(part.version for part in self.recordings[recording].file_sets)

    def _entries(self, recording: int, spans: list[Span] | DataError) -> list[Entry]:
        if isinstance(spans, DataError):
            return [Entry(recording, fault=spans)]
        if not spans:
            self._notices.add("no-episodes", f"{self.path(recording)} has no episode.")
        return [Entry(recording, span, number) for number, span in enumerate(spans)]

    def _found(self, cuts: Cuts) -> Iterator[list[Span] | DataError]:
        def search(streams: Streams) -> Record:
            spans, notes = find_spans(streams, cuts)
            return Record({"spans": list(map(dataclasses.asdict, spans)), "notes": notes}, {})

        for recording in range(len(self.recordings)):
            try:
                facts = self.of_recording("spans", recording, search).facts
            except DataError as error:
                yield error
                continue
            if notes := facts["notes"]:
                more = f" There are {len(notes) - _SHOWN:,} more." * (len(notes) > _SHOWN)
                text = f"{self.path(recording)}: {' '.join(notes[:_SHOWN])}{more}"
                self._notices.add("unpaired-mark", text)
            yield [Span(**each | {"run": tuple(each["run"])}) for each in facts["spans"]]

    def _tabled(self, cuts: Cuts, table: str) -> list[list[Span] | DataError]:
        rows, extents, faults = (
            read_table(File.at(table)),
            dict[int, Extent](),
            dict[int, DataError](),
        )
        for number, joined in enumerate(self.recordings):
            names, aliases = joined.file_sets[0].names, aliases_of(joined.file_sets[0], table)
            try:
                ends = self.of_recording("extent", number, lambda s: Record(extent(s), {})).facts
                extents[number] = Extent(names, ends[0], ends[1], aliases)
            except DataError as error:
                if not all(row.file for row in rows):
                    raise
                faults[number], rows = (
                    error,
                    [row for row in rows if row.file not in (*names, *aliases)],
                )
        spans = place_rows(rows, extents, cuts.times, self._notices) if rows else {}
        return [faults.get(n) or spans.get(n, []) for n in range(len(self.recordings))]


def _with_stop(entries: list[Entry], keep: Sequence[Mark]) -> list[Entry]:
    stops = [str(entry.span.metadata.get("stop")) for entry in entries]
    wanted = list(map(str, keep))
    kept = [e for e, stop in zip(entries, stops, strict=True) if e.fault or stop in wanted]
    if not kept:
        remedy = suggest(wanted[0], dict.fromkeys(stops))
        raise DataError(f"No episode has a stop mark among {wanted}. {remedy}", "no-episodes")
    return kept
