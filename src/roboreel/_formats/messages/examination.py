"""The timing of an MCAP episode's streams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from roboreel._core.arrays import Array, Ints, longest_run
from roboreel._core.rates import RATE_TOLERANCE, usual_rate
from roboreel._formats.messages.clocks import SECOND, header_path, stamps_of
from roboreel._formats.messages.readings import read_tracks
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.topic import Topic
from roboreel._source.extras import Examination, Problem

if TYPE_CHECKING:
    from roboreel._formats.messages.source import McapReader


def examine_streams(source: McapReader, position: int) -> Examination:
    recording, span, _, _ = source.catalog.entries[position]
    mapping, streams = source.mapping, source.catalog.streams(recording)
    problems: dict[str, list[Problem]] = defaultdict(list)
    timelines = [streams.whole_timeline(camera) for camera in mapping.images]
    for key, listed in mapping.vectors.items():
        for numbers, dimensions in zip(listed, source.plan.vectors[key], strict=True):
            if numbers.tf:
                timelines += streams.chain(numbers, span).timelines
            elif numbers.points or streams.sound(numbers):
                timelines.append(streams.whole_timeline(numbers))
            elif not numbers.hold:
                for track in read_tracks(streams, numbers, dimensions).tracks:
                    timelines.append(timeline := track.timeline.only(span.inside(track.timeline)))
                    if len(timeline.stamps):
                        problems[timeline.stream] += _stale(timeline, track.values[timeline.items])
    stamps = {each.stream: own for each in timelines if len(own := each.stamps[span.inside(each)])}
    for stream, own in stamps.items():
        problems[stream] += _drift(stream, own)
        if topic := streams.recording.topics.get(stream):
            problems[stream] += streams.once(("skew", stream), partial(_skew, topic, source.fps))
    return Examination(problems, stamps)


def _drift(stream: str, stamps: Ints) -> Iterator[Problem]:
    first, *_, last = map(usual_rate, np.array_split(stamps, 3))
    if first and last and abs(last / first - 1) > RATE_TOLERANCE:
        yield Problem("rate-drift", f"{stream} starts at {first:.1f} Hz and ends at {last:.1f} Hz.")


def _stale(timeline: Timeline, values: Array) -> Iterator[Problem]:
    """A sensor that differs in every message, but for a while repeats itself to the last bit."""
    is_same = (values[1:] == values[:-1]).all(axis=1)
    run = longest_run(is_same)
    others = np.delete(is_same, run)
    start, stop = (timeline.stamps[[run.start, run.stop]] - timeline.stamps[0]) / SECOND
    if len(run) >= 10 and len(others) >= 5 and others.mean() < 0.1 and stop - start >= 0.5:
        yield Problem(
            "stale-values",
            f"{timeline.stream} repeats one value for {stop - start:.2f} s, from {start:.2f} s on.",
        )


def _skew(topic: Topic, fps: float) -> list[Problem]:
    """How far a sensor's own clock is from the recorder's. Ordinary latency is allowed for."""
    allowed = max(0.1, 1.5 / fps)
    has_header = header_path(topic.decode(topic.first())) is not None
    for clock in ("header", "publish") if has_header else ("publish",):
        own = stamps_of(topic, clock)
        if (offsets := (own - topic.log_times)[own > 0] / SECOND).size < 3:
            continue
        first, usual, last = (float(np.median(part)) for part in np.array_split(offsets, 3))
        if abs(usual) > allowed or abs(last - first) > allowed / 2:
            sentence = (
                f"the {clock} clock of {topic.name} is {first:+.3f} s from the log clock at first,"
                f" and {last:+.3f} s at last."
            )
            return [Problem("clock-skew", sentence)]
    return []
