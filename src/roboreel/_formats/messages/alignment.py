"""One recording as steps: the values and frames that belong to each."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages import timing
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.jumps import JITTER
from roboreel._formats.messages.mapping import Images, Numbers
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.survey import Plan
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.tracks import Track
from roboreel._formats.messages.vectors import Dimensions, read_publishers
from roboreel._storage.records import Record

STEPS = "/steps"
"""The array of the steps' times. Beside it, each vector's values and each camera's frames."""


class Aligner:
    def __init__(self, streams: Streams, plan: Plan) -> None:
        self._streams, self._plan, self._mapping = streams, plan, streams.mapping
        self._notes: list[tuple[str, str, str | None]] = [
            (code, loss, None) for code, loss in streams.recording.losses()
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
        timelines = [track.timeline for each in tracks.values() for own in each for track in own]
        timelines += cameras.values()
        self._set_steps([timeline for timeline in timelines if not timeline.is_held], cameras)

        arrays = {STEPS: self._steps}
        for key, each in tracks.items():
            parts = [self._vector(own, mapping.dtype(key)) for own in each]
            arrays[key] = np.concatenate(parts, axis=1)
        for key, timeline in cameras.items():
            arrays[key] = timeline.items[
                self._choose(timeline, mapping.cameras[key].align, is_camera=True)
            ]
        facts = {"task": self._streams.task(), "notes": list(dict.fromkeys(self._notes))}
        return Record(facts | {"is_paired": self._is_paired, "streams": self._report}, arrays)

    def _read(self, numbers: Numbers, dimensions: Dimensions) -> list[Track]:
        width = len(dimensions.names)
        if numbers.initial and len(numbers.initial) not in (1, width):
            raise DataError(
                f"{numbers.selector} has {width} values, but its initial has"
                f" {len(numbers.initial)}.",
                "width",
            )
        if (field := self._streams.field(numbers)) is None:
            silence = Timeline.of(numbers.selector, "", np.empty(0, np.int64), is_held=True)
            nothing = np.empty((0, width), bool)
            return [Track(numbers, silence, nothing, list(range(width)), dimensions.names)]
        field.topic.require_messages()
        note = functools.partial(self._note, "changing-names", field.topic.name)
        tracks = []
        for columns, messages, values in read_publishers(*field, dimensions, note):
            timeline = self._streams.timeline(numbers, messages)
            self._note_setback(timeline, self._streams.setback(numbers, messages))
            names = [dimensions.names[column] for column in columns]
            tracks.append(Track(numbers, timeline, values, columns, names))
        return tracks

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
        for code, text in stream.notes():
            self._note(code, timeline.stream, text)
        if stream.guessed_start:
            self._note(
                "clock",
                timeline.stream,
                "does not say when it starts. It is taken to start with the first message; set its"
                " offset if it does not.",
            )
        return timeline

    def _set_steps(self, timelines: list[Timeline], cameras: dict[str, Timeline]) -> None:
        fps, anchor = self._plan.fps, None
        if self._mapping.anchor is not None:
            anchor = self._streams.paced()
            timelines = [anchor, *timelines]
        timing.refuse_leap(timelines)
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
            if self._mapping.phase == "camera" and cameras:
                start = timing.in_phase(next(iter(cameras.values())), start, end, fps)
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

    def _vector(self, tracks: list[Track], dtype: str) -> Array:
        vector = np.empty((len(self._steps), sum(len(track.columns) for track in tracks)), dtype)
        for track in tracks:
            if rounding := track.fill(vector, self._sample(track)):
                self._note("rounded-integers", track.numbers.selector, rounding)
        return vector

    def _sample(self, track: Track) -> Array:
        if track.numbers.hold:
            return track.held(self._steps)
        chosen = self._choose(track.timeline, track.numbers.align, is_camera=False)
        if track.numbers.align == "linear" and not self._is_paired:
            return track.interpolated(self._steps)
        return track.at(chosen)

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
        elif is_camera and repeated + skipped:
            self._note_uneven(timeline, repeated, skipped)
        return chosen

    def _note_uneven(self, camera: Timeline, repeated: int, skipped: int) -> None:
        mapping, fps = self._mapping, self._plan.fps
        if (rate := timing.other_rate(camera, fps)) is not None:
            if mapping.fps is not None or mapping.anchor is not None:
                return  # The mapping asks for another rate than the camera's.
            remedy = f"It runs at {rate:.1f} Hz. Set fps in the mapping to say which rate is meant."
        elif mapping.phase == "start" and mapping.anchor is None:
            remedy = "Set phase: camera in the mapping, or make the camera its anchor."
        else:
            remedy = "Only the camera that is the mapping's anchor shows every frame once."
        text = f"has {repeated} frames repeated and {skipped} skipped in {len(self._steps)} steps"
        self._note("repeated-frames", camera.stream, f"{text} at {fps:g} fps. {remedy}")

    def _note_setback(self, timeline: Timeline, setback: int) -> None:
        if setback > max(JITTER, 2 * timeline.median_interval):
            self._note(
                "clock",
                timeline.stream,
                f"goes back by {setback / SECOND:.3f} s on the {timeline.clock} clock, so later"
                " messages are sorted among earlier ones. Use clock: log.",
            )

    def _note(self, code: str, stream: str, text: str) -> None:
        self._notes.append((code, f"{stream} {text}", stream))
