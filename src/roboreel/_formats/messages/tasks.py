"""The task of each step: from a topic, a table of spans, the file's metadata or the mapping."""

from __future__ import annotations

import contextlib
import json
import math

import numpy as np

from roboreel._core.arrays import Ints, run_at
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.jumps import require_forward
from roboreel._formats.messages.recording import NoSuchStreamError, Recording
from roboreel._formats.messages.scalars import read_scalars
from roboreel._formats.messages.selectors import Task
from roboreel._formats.messages.steps import Note, note_on
from roboreel._formats.messages.streams import Streams

_WITH_THE_START = SECOND // 2


def read_tasks(
    streams: Streams, span: Span, steps: Ints, notes: list[Note]
) -> tuple[list[str], Ints]:
    """The texts in their order of appearance, and each step's place among them."""
    task = streams.mapping.task
    if isinstance(task, str):
        text = span.task if streams.mapping.task_source == "metadata" else None
        text = text or streams.once("task", lambda: _stated(streams, task.strip()))
        return [text], np.zeros(len(steps), np.int64)
    stamps, texts = streams.once("task", lambda: _published(streams, task))
    latest, places = np.unique(run_at(stamps, steps), return_inverse=True)
    if latest[0] < 0 and task.initial is None:
        raise DataError(
            f"{task.topic} first speaks {(stamps[0] - steps[0]) / SECOND:.3f} s after the first"
            " step. Give the task an initial.",
            "no-initial",
        )
    numbers = dict[str, int]()
    said = (texts[place] if place >= 0 else str(task.initial) for place in latest.tolist())
    own = [numbers.setdefault(text.strip(), len(numbers)) for text in said]
    if len(numbers) > 1 and latest[0] >= 0 and stamps[latest[0]] < span.start:
        following = next(place for place, number in zip(latest, own, strict=True) if number)
        if (delay := int(stamps[following] - steps[0])) <= _WITH_THE_START:
            notes.append(_late(task, next(iter(numbers)), delay))
    return list(numbers), np.array(own)[places]


def _late(task: Task, earlier: str, delay: int) -> Note:
    """A task sent just after the start mark leaves the last episode's on the first steps."""
    offset = task.offset - math.ceil(10 * delay / SECOND) / 10
    return note_on(
        "late-task",
        task.topic,
        f"changes {delay / SECOND:.3f} s after the first step, so that step has the task"
        f" {earlier!r:.80}. If the new one is meant from the start, give the task offset:"
        f" {offset:g}.",
    )


def _published(streams: Streams, task: Task) -> tuple[Ints, list[str]]:
    """Rising stamps, each with its text."""
    try:
        topic, path = streams.topic_field(task)
    except NoSuchStreamError:
        if task.initial is None:
            raise
        return np.empty(0, np.int64), []
    if task.initial is not None and not topic.count:
        return np.empty(0, np.int64), []
    values, codes = read_scalars(topic, path)
    if not all(isinstance(value, str) for value in values):
        raise DataError(f"{task.selector} holds numbers, but a task is text.", "no-such-field")
    require_forward(topic, "log")
    stamps = streams.times_of(topic, task.clock) + round(task.offset * SECOND)
    order = np.argsort(stamps, kind="stable")
    return stamps[order], [values[code] for code in codes[order].tolist()]


def _stated(streams: Streams, fallback: str) -> str:
    mapping = streams.mapping
    if mapping.task_source != "metadata":
        return fallback if mapping.task_source == "config" else ""
    for part in streams.recording.file_sets:
        record = Recording([part], quiet=True).metadata.get(mapping.task_metadata_name, {})
        text = record.get(mapping.task_field, "")
        with contextlib.suppress(ValueError, RecursionError):
            decoded = json.loads(text)
            if isinstance(decoded, str | None):
                text = decoded or ""
        if text.strip():
            return text.strip()
    return fallback
