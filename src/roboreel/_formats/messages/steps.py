"""The times of an episode's steps, and which stamp of a stream each one takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages import timing
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.messages.survey import Plan
from roboreel._formats.messages.timing import Timeline

Note = tuple[str, str, str | None]
"""A code, a sentence, and the stream that it is about."""


def note_on(code: str, stream: str, text: str) -> Note:
    return code, f"{stream} {text}", stream


class Steps:
    """Once they are `set`, `times` has each step's nanoseconds.

    Attributes:
        report: For each stream that was chosen from, how its stamps fell on the steps.
    """

    def __init__(self, mapping: McapMapping, plan: Plan, span: Span, notes: list[Note]) -> None:
        self._mapping, self._plan, self._span, self._notes = mapping, plan, span, notes
        self._paired: Sequence[Timeline] = ()
        self.times = self._pairs = np.empty(0, np.int64)
        self.report: dict[str, dict[str, Any]] = {}

    def set(
        self,
        timelines: list[Timeline],
        unpaired: list[Timeline],
        anchor: Timeline | None,
        camera: Timeline | None,
    ) -> None:
        """The `unpaired` bound the episode, but are always looked up by time."""
        fps, span = self._plan.fps, self._span
        timelines = [anchor, *timelines] if anchor else timelines
        bounding = timelines + unpaired
        timing.refuse_leap(bounding)
        if self._plan.is_own_rate and timing.is_lock_step(timelines, fps):
            other_rate = timing.other_rate(timelines[0], fps)
            if other_rate is None or self._mapping.fps is None:
                self._pair(timelines, unpaired, other_rate)
                return
        start, end = timing.common_span(bounding)
        start, end = max(start, span.start), min(end, span.end - 1)
        self._note_losses(bounding)
        if start > end:
            raise self._no_steps()
        if anchor is None:
            if self._mapping.phase == "camera" and camera:
                start = timing.in_phase(camera, start, end, fps)
            self.times = timing.grid(start, end, fps)
            return
        self.times = anchor.stamps[(anchor.stamps >= start) & (anchor.stamps <= end)]
        if not len(self.times):
            raise DataError(
                f"the anchor {anchor.stream} has no stamp while all streams run.", "clock"
            )

    @property
    def is_paired(self) -> bool:
        return bool(self._paired)

    def choose(self, timeline: Timeline, align: str, *, is_camera: bool = False) -> Ints:
        """Which of a stream's stamps each step takes; and what there is to say about that."""
        stamps, steps, is_paired = timeline.stamps, self.times, timeline in self._paired
        chosen = self._pairs if is_paired else timing.choose(stamps, steps, align)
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
        self.report[timeline.stream] = {
            "repeated": repeated,
            "skipped": skipped,
            "oldest": int(ages.max()) / SECOND,
        }
        usual = max(timeline.median_interval, SECOND / self._plan.fps)
        if not is_paired and (gaps := timing.describe_gaps(stamps, steps, usual)):
            effect = (
                f"{repeated} frames are repeated and {skipped} skipped"
                if is_camera
                else "Its values there are stale"
            )
            text = f"has {gaps}. {effect}; nothing later shifts."
            self._notes.append(note_on("gap", timeline.stream, text))
        elif is_camera and repeated + skipped:
            self._note_uneven(timeline, repeated, skipped)
        return chosen

    def _pair(
        self, timelines: list[Timeline], unpaired: list[Timeline], other_rate: float | None
    ) -> None:
        first, fps, span = timelines[0], self._plan.fps, self._span
        slack = min(span.margin, round(SECOND / fps / 2))
        start = max([span.start - slack, *(each.stamps[0] for each in unpaired)])
        end = min([span.end - 1 + slack, *(each.stamps[-1] for each in unpaired)])
        self._pairs = np.flatnonzero((first.stamps >= start) & (first.stamps <= end))
        if not len(self._pairs):
            timing.common_span([first, *unpaired])
            raise self._no_steps()
        self._paired, self.times = timelines, first.stamps[self._pairs]
        self._note_losses([first, *unpaired])
        if stalls := timing.describe_gaps(self.times, self.times, SECOND / fps):
            text = f"the recording stalls: it has {stalls}. Its steps are kept as they are."
            self._notes.append(("stall", text, None))
        if other_rate is not None:
            text = f"runs at {other_rate:.1f} Hz, but the dataset at {fps:g}. Set fps to resample."
            self._notes.append(note_on("episode-rate", first.stream, text))

    def _no_steps(self) -> DataError:
        return DataError(
            f"its streams do not all run at any step {self._span.describe()}.", "empty-episode"
        )

    def _note_losses(self, timelines: list[Timeline]) -> None:
        ends = None if self._span.is_whole else (self._span.start, self._span.end)
        self._notes += [
            ("short-stream", text, stream)
            for stream, text in timing.lost_to_bounds(timelines, ends)
        ]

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
        text = f"has {repeated} frames repeated and {skipped} skipped in {len(self.times)} steps"
        self._notes.append(
            note_on("repeated-frames", camera.stream, f"{text} at {fps:g} fps. {remedy}")
        )
