"""The timing of an MCAP episode's streams."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roboreel._formats.mcap.clocks import SECOND, header_path, stamps_of
from roboreel._formats.mcap.source import McapSource
from roboreel._formats.mcap.streams import Streams
from roboreel._formats.mcap.topic import Topic
from roboreel._formats.mcap.vectors import read_vectors
from roboreel._model.arrays import Array, Ints, longest_run

RATE_TOLERANCE = 0.05

StreamProblem = tuple[str, str, str]
"""A code, the stream and a sentence."""


class Timing(NamedTuple):
    stamps: dict[str, Ints]
    problems: list[StreamProblem]


def examine_streams(source: McapSource, position: int) -> Timing:
    mapping = source.mapping
    streams = Streams(source.recording(position), mapping)
    problems = list[StreamProblem]()
    timelines = [streams.timeline(camera) for camera in mapping.images]
    for key, listed in mapping.vectors.items():
        for numbers, dimensions in zip(listed, source.plan.vectors[key], strict=True):
            if not numbers.hold and (field := streams.field(numbers)) is not None:
                messages, values = read_vectors(*field, dimensions)
                timelines.append(timeline := streams.timeline(numbers, messages))
                problems += _stale(timeline.stream, timeline.stamps, values[timeline.items])
    stamps = {timeline.stream: timeline.stamps for timeline in timelines}
    for stream, own in stamps.items():
        problems += _drift(stream, own)
    topics = [
        streams.recording.topics[stream] for stream in stamps if stream in streams.recording.topics
    ]
    return Timing(stamps, list(dict.fromkeys([*problems, *_skew(topics, source.fps)])))


def usual_rate(stamps: Ints) -> float | None:
    """Gaps aside, since they are reported as such."""
    intervals = np.diff(stamps)
    if len(intervals) < 8:
        return None
    steady = intervals[intervals <= 1.5 * np.quantile(intervals, 0.8)]
    return SECOND / float(steady.mean()) if steady.any() else None


def _drift(stream: str, stamps: Ints) -> Iterator[StreamProblem]:
    first, *_, last = map(usual_rate, np.array_split(stamps, 3))
    if first and last and abs(last / first - 1) > RATE_TOLERANCE:
        yield "rate-drift", stream, f"{stream} starts at {first:.1f} Hz and ends at {last:.1f} Hz."


def _stale(stream: str, stamps: Ints, values: Array) -> Iterator[StreamProblem]:
    """A sensor that differs in every message, but for a while repeats itself to the last bit."""
    is_same = (values[1:] == values[:-1]).all(axis=1)
    run = longest_run(is_same)
    others = np.delete(is_same, run)
    if (
        len(run) >= 10
        and len(others) >= 5
        and others.mean() < 0.1
        and (lasts := stamps[run.stop] - stamps[run.start]) >= SECOND / 2
    ):
        yield (
            "stale-values",
            stream,
            (
                f"{stream} repeats one value for {lasts / SECOND:.2f} s, from"
                f" {(stamps[run.start] - stamps[0]) / SECOND:.2f} s on."
            ),
        )


def _skew(topics: list[Topic], fps: float) -> Iterator[StreamProblem]:
    """How far each sensor's own clock is from the recorder's. Ordinary latency is allowed for."""
    allowed = max(0.1, 1.5 / fps)
    for topic in topics:
        for clock in (
            ("header", "publish") if header_path(topic.decode(topic.first())) else ("publish",)
        ):
            own = stamps_of(topic, clock)
            if (offsets := (own - topic.log_times)[own > 0] / SECOND).size >= 3:
                first, usual, last = (float(np.median(part)) for part in np.array_split(offsets, 3))
                if abs(usual) > allowed or abs(last - first) > allowed / 2:
                    yield (
                        "clock-skew",
                        topic.name,
                        (
                            f"the {clock} clock of {topic.name} is {first:+.3f} s from the log"
                            f" clock at first, and {last:+.3f} s at last."
                        ),
                    )
                    break
