"""One recording as steps: the values and frames that belong to each."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.casting import cast
from roboreel._core.errors import DataError
from roboreel._formats.messages import timing
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.mapping import Images, Numbers
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.survey import Plan
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.vectors import Dimensions, read_vectors
from roboreel._storage.records import Record

STEPS = "/steps"
"""The array of the steps' times. Beside it, each vector's values and each camera's frames."""

_JITTER = SECOND // 10
_Track = tuple[Timeline, Array]


class Aligner:
    def __init__(self, streams: Streams, plan: Plan) -> None:
        self._streams, self._plan, self._mapping = streams, plan, streams.mapping
        self._notes: list[tuple[str, str, str | None]] = [
            ("cut-off", loss, None) for loss in streams.recording.losses()
        ]
        self._report: dict[str, dict[str, Any]] = {}
        self._is_paired = False
        self._steps = np.empty(0, np.int64)

    def align(self) -> Record:
        mapping = self._mapping
        tracks = {
            key: [self._read(*pair) for pair in zip(each, self._plan.vectors[key], strict=True)]
            for key, each in mapping.vectors.items()
        }
        cameras = {key: self._camera(key, camera) for key, camera in mapping.cameras.items()}
        timelines = [timeline for each in tracks.values() for timeline, _ in each]
        timelines += cameras.values()
        self._set_steps([timeline for timeline in timelines if not timeline.is_held])

        arrays = {STEPS: self._steps}
        for key, each in tracks.items():
            parts = [
                _as_float32(numbers, self._sample(numbers, *track))
                for numbers, track in zip(mapping.vectors[key], each, strict=True)
            ]
            arrays[key] = np.concatenate(parts, axis=1)
        for key, timeline in cameras.items():
            arrays[key] = timeline.items[
                self._choose(timeline, mapping.cameras[key].align, is_camera=True)
            ]
        facts = {"task": self._streams.task(), "notes": list(dict.fromkeys(self._notes))}
        return Record(facts | {"is_paired": self._is_paired, "streams": self._report}, arrays)

    def _read(self, numbers: Numbers, dimensions: Dimensions) -> _Track:
        width = len(dimensions.names)
        if numbers.initial and len(numbers.initial) not in (1, width):
            raise DataError(
                f"{numbers.selector} has {width} values, but its initial has"
                f" {len(numbers.initial)}.",
                "width",
            )
        if (field := self._streams.field(numbers)) is None:
            silence = Timeline.of(numbers.selector, "", np.empty(0, np.int64), is_held=True)
            return silence, np.empty((0, width))
        field.topic.require_messages()
        note = functools.partial(self._note, "changing-names", field.topic.name)
        messages, values = read_vectors(*field, dimensions, note)
        timeline = self._streams.timeline(numbers, messages)
        self._note_setback(timeline, self._streams.setback(numbers, messages))
        return timeline, values

    def _camera(self, key: str, camera: Images) -> Timeline:
        stream = self._streams.camera(camera)
        found, expected = stream.describe(), self._plan.cameras[key][:2]
        if found != expected:
            ours, theirs = (
                f"{f.height}x{f.width}x{f.channels} {f.dtype} {unit or ''}".strip()
                for f, unit in (found, expected)
            )
            raise DataError(
                f"{camera.topic} has images of {ours}, but the dataset's first are {theirs}.",
                "picture-size",
            )
        timeline = self._streams.timeline(camera)
        if not stream.is_video:  # Video may be stamped in decoding order.
            self._note_setback(timeline, self._streams.setback(camera))
        if stream.guessed_start:
            self._note(
                "clock",
                timeline.stream,
                "does not say when it starts. It is taken to start with the first message; set its"
                " offset if it does not.",
            )
        return timeline

    def _set_steps(self, timelines: list[Timeline]) -> None:
        fps, anchor = self._plan.fps, None
        if self._mapping.anchor is not None:
            anchor = self._streams.paced()
            timelines = [anchor, *timelines]
        if self._plan.is_own_rate and timing.is_lock_step(timelines, fps):
            other_rate = timing.other_rate(timelines[0], fps)
            if other_rate is None or self._mapping.fps is None:
                self._pair(timelines[0], other_rate)
                return
        start, end = timing.common_span(timelines)
        self._notes += [
            ("short-stream", text, stream) for stream, text in timing.lost_to_bounds(timelines)
        ]
        if anchor is None:
            self._steps = timing.grid(start, end, fps)
            return
        self._steps = anchor.stamps[(anchor.stamps >= start) & (anchor.stamps <= end)]
        if not len(self._steps):
            raise DataError(
                f"the anchor {anchor.stream} has no stamp while all streams run.", "clock"
            )

    def _pair(self, timeline: Timeline, other_rate: float | None) -> None:
        self._is_paired, self._steps, fps = True, timeline.stamps, self._plan.fps
        if stalls := timing.describe_gaps(self._steps, self._steps, SECOND / fps):
            text = f"the recording stalls: it has {stalls}. Its steps are kept as they are."
            self._notes.append(("stall", text, None))
        if other_rate is not None:
            text = f"runs at {other_rate:.1f} Hz, but the dataset at {fps:g}. Set fps to resample."
            self._note("episode-rate", timeline.stream, text)

    def _sample(self, numbers: Numbers, timeline: Timeline, values: Array) -> Array:
        if not numbers.hold:
            chosen = self._choose(timeline, numbers.align, is_camera=False)
            if numbers.align == "linear" and not self._is_paired:
                return timing.interpolate(timeline.stamps, values[timeline.items], self._steps)
            return values[timeline.items[chosen]]
        chosen = timing.choose(timeline.stamps, self._steps, "previous")
        if chosen[0] < 0 and not numbers.initial:
            late = (timeline.stamps[0] - self._steps[0]) / SECOND
            raise DataError(
                f"{timeline.stream} is held, but first speaks {late:.3f} s after the first step."
                " Give it initial.",
                "no-initial",
            )
        initial = np.broadcast_to(numbers.initial or 0.0, (1, values.shape[1]))
        return np.concatenate([values[timeline.items], initial])[chosen]

    def _choose(self, timeline: Timeline, align: str, *, is_camera: bool) -> Ints:
        """Which of a stream's stamps each step takes; and what there is to say about that."""
        stamps, steps = timeline.stamps, self._steps
        chosen = np.arange(len(steps)) if self._is_paired else timing.choose(stamps, steps, align)
        ages = np.abs(steps - stamps[chosen])
        if self._mapping.max_age is not None and ages.max() > round(self._mapping.max_age * SECOND):
            raise DataError(
                f"at step {ages.argmax()}, {timeline.stream} is {ages.max() / SECOND:.3f} s old,"
                f" but max_age is {self._mapping.max_age:g}.",
                "too-old",
            )
        moves = np.diff(chosen)
        repeated = int((moves == 0).sum())
        skipped = int((moves - 1).clip(0).sum())
        self._report[timeline.stream] = {
            "repeated": repeated,
            "skipped": skipped,
            "oldest": int(ages.max()) / SECOND,
        }
        usual = max(timeline.median_interval, SECOND / self._plan.fps)
        if not self._is_paired and (gaps := timing.describe_gaps(stamps, steps, usual)):
            effect = (
                f"{repeated} frames are repeated and {skipped} skipped"
                if is_camera
                else "Its values there are stale"
            )
            self._note("gap", timeline.stream, f"has {gaps}. {effect}; nothing later shifts.")
        return chosen

    def _note_setback(self, timeline: Timeline, setback: int) -> None:
        if setback > max(_JITTER, 2 * timeline.median_interval):
            self._note(
                "clock",
                timeline.stream,
                f"goes back by {setback / SECOND:.3f} s on the {timeline.clock} clock, so later"
                " messages are sorted among earlier ones. Use clock: log.",
            )

    def _note(self, code: str, stream: str, text: str) -> None:
        self._notes.append((code, f"{stream} {text}", stream))


def _as_float32(numbers: Numbers, values: Array) -> Array:
    try:
        return cast(values, "float32")
    except DataError as error:
        raise error.at(numbers.selector, "Choose a field or slice without that value.") from error
