"""One episode of a recording as steps: the values and frames that belong to each."""

from __future__ import annotations

from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._formats.messages import signals
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.span import WHOLE, Span
from roboreel._formats.messages.inputs import Input, Setting, input_for
from roboreel._formats.messages.readings import read_camera
from roboreel._formats.messages.selectors import Images
from roboreel._formats.messages.steps import Note, Steps
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.survey import Plan
from roboreel._formats.messages.tasks import read_tasks
from roboreel._formats.messages.timing import Timeline
from roboreel._storage.records import Record

STEPS = "/steps"
"""The array of the steps' times. Beside it, each vector's values and each camera's frames."""
TASKS = "/tasks"
"""Each step's place among the fact "tasks", where an episode has more than its fact "task"."""


class Aligner:
    def __init__(self, streams: Streams, plan: Plan, span: Span = WHOLE) -> None:
        self._streams, self._plan, self._span, self._mapping = streams, plan, span, streams.mapping
        losses = streams.once("losses", streams.recording.losses)
        self._notes: list[Note] = [(code, loss, None) for code, loss in losses]
        self._steps = Steps(self._mapping, plan, span, self._notes)
        self._setting = Setting(streams, span, SECOND / plan.fps, self._steps, self._notes)
        # The last step has no next one, so it is dropped where a stream looks ahead.
        self._looks_ahead = any(s.next for each in self._mapping.vectors.values() for s in each)
        self._kept = slice(-1 if self._looks_ahead else None)

    def align(self) -> Record:
        mapping, steps = self._mapping, self._steps
        inputs = {
            key: [
                input_for(self._setting, *pair)
                for pair in zip(each, self._plan.vectors[key], strict=True)
            ]
            for key, each in mapping.vectors.items()
        }
        cameras = {key: self._camera(camera) for key, camera in mapping.cameras.items()}
        self._set_steps([one for each in inputs.values() for one in each], [*cameras.values()])

        arrays = {STEPS: steps.times[self._kept] - self._span.shift}
        for key, each in inputs.items():
            arrays |= self._signals(key, each) if each[0].numbers.last else self._vector(key, each)
        for key, timeline in cameras.items():
            chosen = steps.choose(timeline, mapping.cameras[key].align, is_camera=True)
            arrays[key] = timeline.items[chosen[self._kept]]
        tasks, places = read_tasks(self._streams, self._span, steps.times[self._kept], self._notes)
        facts: dict[str, Any] = {"task": tasks[0], "notes": list(dict.fromkeys(self._notes))}
        if len(tasks) > 1:
            facts["tasks"], arrays[TASKS] = tasks, places
        return Record(facts | {"is_paired": steps.is_paired, "streams": steps.report}, arrays)

    def _camera(self, camera: Images) -> Timeline:
        stream, whole, notes = read_camera(self._streams, self._plan, camera)
        timeline = self._span.cut(whole, self._setting.period)
        is_spared = timeline is not whole and not stream.lacks_any(timeline.items)
        self._notes += [note for note in notes if not (is_spared and note[0] == "lost-frames")]
        return timeline

    def _set_steps(self, inputs: list[Input], cameras: list[Timeline]) -> None:
        timelines, unpaired, anchor = list[Timeline](), list[Timeline](), None
        for each in inputs:
            if not each.numbers.hold:
                (unpaired if each.numbers.tf or each.numbers.last else timelines).extend(
                    each.timelines
                )
        if self._mapping.anchor is not None:
            anchor = self._span.cut(self._streams.paced(self._span), self._setting.period)
        self._steps.set(timelines + cameras, unpaired, anchor, cameras[0] if cameras else None)
        if self._looks_ahead and len(self._steps.times) < 2:
            raise DataError("it has one step, so next: true leaves none.", "empty-episode")

    def _vector(self, key: str, inputs: list[Input]) -> dict[str, Array]:
        dtype = self._mapping.dtype(key)
        parts = [
            each.vector(dtype)[slice(1, None) if each.numbers.next else self._kept]
            for each in inputs
        ]
        return {key: np.concatenate(parts, axis=1)}

    def _signals(self, key: str, inputs: list[Input]) -> dict[str, Array]:
        found = list[signals.Signal]()
        for each in inputs:
            width = sum(len(signal.columns) for signal in found)
            found += [
                signals.Signal(samples, latest[self._kept], columns + width)
                for samples, latest, columns in each.signals(self._mapping.dtype(key))
            ]
        return signals.as_arrays(key, found)
