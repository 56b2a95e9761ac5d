"""A mapping's streams read whole, once for all the episodes of a recording."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.cameras.streams import CameraStream
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.jumps import JITTER
from roboreel._formats.messages.selectors import Images, Numbers
from roboreel._formats.messages.steps import Note, note_on
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.survey import Plan
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.tracks import Track
from roboreel._formats.messages.vectors import Dimensions, read_publishers

_CLOCK_SLACK = 10 * SECOND


class Tracks(NamedTuple):
    tracks: list[Track]
    """One for each publisher."""
    notes: list[Note]


class CameraReading(NamedTuple):
    stream: CameraStream
    timeline: Timeline
    notes: list[Note]


def read_tracks(streams: Streams, numbers: Numbers, dimensions: Dimensions) -> Tracks:
    return streams.once(("tracks", id(numbers)), lambda: _tracks(streams, numbers, dimensions))


def read_camera(streams: Streams, plan: Plan, camera: Images) -> CameraReading:
    return streams.once(("camera", id(camera)), lambda: _camera(streams, plan, camera))


def _tracks(streams: Streams, numbers: Numbers, dimensions: Dimensions) -> Tracks:
    width = len(dimensions.names)
    if numbers.initial and len(numbers.initial) not in (1, width):
        raise DataError(
            f"{numbers.selector} has {width} values, but its initial has {len(numbers.initial)}.",
            "width",
        )
    if (field := streams.field(numbers)) is None:
        silence = Timeline.of(numbers.selector, "", np.empty(0, np.int64), is_held=True)
        nothing = np.empty((0, width), bool)
        return Tracks([Track(numbers, silence, nothing, list(range(width)), dimensions.names)], [])
    field.topic.require_messages()
    found, note = Tracks([], []), functools.partial(note_on, "changing-names", field.topic.name)
    for columns, messages, values in read_publishers(
        *field, dimensions, lambda text: found.notes.append(note(text))
    ):
        timeline = streams.timeline(numbers, messages)
        if numbers.hold:
            _require_same_clock(streams, timeline, field.topic.log_times[messages], values)
        found.notes.extend(_setback(timeline, streams.setback(numbers, messages)))
        names = [dimensions.names[column] for column in columns]
        found.tracks.append(
            Track(numbers, timeline, _narrowed(streams, numbers, values), columns, names)
        )
    return found


def _require_same_clock(streams: Streams, held: Timeline, logged: Ints, values: Array) -> None:
    """A held stream bounds no episode, so nothing else would notice that its clock is another.

    A latched value may have any earlier stamp, but changes during the recording may not.
    """
    pace = streams.paced()
    if held.clock == pace.clock == "log":
        return
    times = [topic.log_times for topic in streams.topics.values() if topic.count]
    reach = _CLOCK_SLACK + max(map(np.max, times)) - min(map(np.min, times))
    early = held.items[: held.stamps.searchsorted(pace.stamps[0] - reach)]
    changes_early = (
        len(early) and np.ptp(logged[early]) > SECOND and (values[early] != values[early[0]]).any()
    )
    if changes_early or held.stamps[0] > pace.stamps[-1] + reach:
        raise DataError(
            f"{held.span()}, but {pace.span()}. Give them one clock, or an offset.", "clock"
        )


def _narrowed(streams: Streams, numbers: Numbers, values: Array) -> Array:
    """A long recording's doubles wait for its episodes as float32, where that changes nothing."""
    mapping = streams.mapping
    key = next(key for key, own in mapping.vectors.items() if any(s is numbers for s in own))
    is_computed = numbers.align == "linear" or numbers.rotation
    if (
        is_computed
        or values.dtype != np.float64
        or mapping.dtype(key) != "float32"
        or not mapping.episodes
    ):
        return values
    return (
        values.astype(np.float32) if -(2**24) <= values.min() <= values.max() <= 2**24 else values
    )


def _camera(streams: Streams, plan: Plan, camera: Images) -> CameraReading:
    stream = streams.camera(camera)
    found, expected = stream.describe(), plan.cameras[camera.key][:2]
    if found != expected:
        ours, theirs = (
            f"{f.height}x{f.width}x{f.channels} {f.dtype} {unit or ''}".strip()
            for f, unit in (found, expected)
        )
        raise DataError(
            f"{camera.topic} has images of {ours}, but the dataset's first are {theirs}.",
            "picture-size",
        )
    timeline = streams.timeline(camera)
    # Video may be stamped in decoding order.
    notes = [] if stream.is_video else _setback(timeline, streams.setback(camera))
    notes += [note_on(code, timeline.stream, text) for code, text in stream.notes()]
    if stream.guessed_start:
        text = (
            "does not say when it starts. It is taken to start with the first message; set its"
            " offset if it does not."
        )
        notes.append(note_on("clock", timeline.stream, text))
    return CameraReading(stream, timeline, notes)


def _setback(timeline: Timeline, setback: int) -> list[Note]:
    if setback <= JITTER or setback <= 2 * timeline.median_interval:
        return []
    text = (
        f"goes back by {setback / SECOND:.3f} s on the {timeline.clock} clock, so later messages"
        " are sorted among earlier ones. Use clock: log."
    )
    return [note_on("clock", timeline.stream, text)]
