"""The spans of one recording: by marks, by gaps, or where its clock steps back."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND, header_path
from roboreel._formats.messages.cuts.marks import paired, read_events
from roboreel._formats.messages.cuts.settings import Cuts
from roboreel._formats.messages.cuts.span import WHOLE, Span
from roboreel._formats.messages.jumps import describe_steps_back, require_forward
from roboreel._formats.messages.lookup import is_video
from roboreel._formats.messages.streams import Streams


def find_spans(streams: Streams, cuts: Cuts) -> tuple[list[Span], list[str]]:
    """Beside them, a sentence for each mark that has no partner."""
    runs = streams.resets.runs if streams.resets else [WHOLE]
    if cuts.has_marks:
        return _marked(streams, cuts, runs)
    if cuts.gap is None:
        if len(runs) == 1:
            _refuse_reset_in_headers(streams)
        return [dataclasses.replace(run, metadata={"stop": "clock_reset"}) for run in runs[:-1]] + [
            dataclasses.replace(runs[-1], metadata={"stop": None})
        ], []
    stamps = _active(streams, cuts)
    return [span for run in runs for span in _between_gaps(stamps, run, cuts.gap)], []


def extent(streams: Streams) -> tuple[int, int]:
    """The times of a recording's first and last message, on the mapping's clock."""
    recording = streams.recording
    logged = [topic.log_times for topic in recording.topics.values() if topic.count]
    ends = (
        [min(each.min() for each in logged), max(each.max() for each in logged)] if logged else []
    )
    first, last = streams.from_log(np.array(ends)) if ends else streams.paced().stamps[[0, -1]]
    return int(first), int(last)


def _refuse_reset_in_headers(streams: Streams) -> None:
    """A simulator's resets are often in the headers alone, while the recorder's clock runs on."""
    topic = streams.topic_field(streams.leader).topic
    if header_path(first := topic.decode(topic.first())) is None:
        return
    if fault := describe_steps_back(topic, "header", is_video=is_video(first)):
        raise DataError(
            f"the {streams.mapping.clock} clock never steps back, but {fault} Set clock: header in"
            " the mapping to cut there.",
            "clock-jump",
        )


def _marked(streams: Streams, cuts: Cuts, runs: list[Span]) -> tuple[list[Span], list[str]]:
    topic, path = streams.topic_field(cuts.stream)
    topic.require_messages()
    require_forward(topic, "log")
    events = read_events(topic, path, streams.times_of(topic), cuts)
    first, notes = extent(streams)[0], list[str]()

    def report(run: Span, time: int, what: str) -> None:
        into = (time - (first if run.is_whole else run.start)) / SECOND
        part = "the recording" if len(runs) == 1 else f"run {runs.index(run)} of the clock"
        notes.append(f"{into:,.3f} s into {part}, {topic.name} has {what}.")

    spans = [span for run in runs for span in paired(events, run, functools.partial(report, run))]
    return spans, notes


def _active(streams: Streams, cuts: Cuts) -> Ints:
    if cuts.topic is None:
        return streams.paced().stamps
    topic, _ = streams.topic_field(cuts.stream)
    topic.require_messages()
    require_forward(topic, "log")
    return np.sort(streams.times_of(topic))


def _between_gaps(stamps: Ints, run: Span, gap: float) -> Iterator[Span]:
    stamps, longest = stamps[slice(*stamps.searchsorted(run.run))], round(gap * SECOND)
    parts = np.split(stamps, np.flatnonzero(np.diff(stamps) > longest) + 1) if len(stamps) else []
    for part in parts:
        stop = {"stop": None if part is parts[-1] else "gap"}
        margin = min(longest // 2, SECOND)
        yield Span(int(part[0]), int(part[-1]) + 1, margin, run.run, run.shift, stop)
