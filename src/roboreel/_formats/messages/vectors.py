"""A field as one array for a whole topic, its values matched by name from message to message."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError, suggest
from roboreel._formats.messages.columns import read_one, read_runs
from roboreel._formats.messages.fields import FieldPath, Shape
from roboreel._formats.messages.publishers import by_publisher
from roboreel._formats.messages.runs import Run
from roboreel._formats.messages.topic import Topic


class Dimensions(NamedTuple):
    """The values that a vector has, and their order."""

    names: list[str]
    are_labels: bool
    """Whether the names come from the messages' own list, as in JointState."""
    are_chosen: bool
    """Whether a message may hold others besides."""
    context: list[str]
    """That of the first message's `Shape`."""


class Published(NamedTuple):
    """The part of a vector that one publisher sends."""

    columns: list[int]
    """Its places among the vector's dimensions."""
    messages: Ints
    """Their numbers, rising."""
    values: Array
    """[messages, columns]"""


def first_dimensions(topic: Topic, path: FieldPath, chosen: Sequence[str] | None) -> Dimensions:
    """The `chosen` names, or else those of the topic's first message that has values there."""
    message, shape = _first_with_values(topic, path)
    are_labels = shape.labels is not None
    if not shape.names():
        raise DataError(f"{topic.label(message)} holds no numbers there.", "not-a-number")
    if chosen is not None:
        return Dimensions(list(chosen), are_labels, True, list(shape.context))
    are_chosen = are_labels and _has_subscript(path)
    return Dimensions(shape.names(), are_labels, are_chosen, list(shape.context))


def all_labels(topic: Topic, path: FieldPath) -> list[str]:
    """The names that any message gives to a field's values, in the order of their first use."""
    runs = sorted(read_runs(topic, path), key=lambda run: topic.log_times[run.messages].min())
    return list(dict.fromkeys(label for run in runs for label in run.shape.labels or ()))


def read_publishers(
    topic: Topic, path: FieldPath, dimensions: Dimensions, note: Callable[[str], None] | None = None
) -> list[Published]:
    """A field of all messages, in one part unless its chosen names come from several publishers.

    A message that has none of the names, or leaves the field empty, is skipped.
    `note` hears of names that change but cannot be matched, in words to follow the topic's name.
    """
    while dimensions.are_labels and _has_subscript(path):
        path = path[:-1]  # The subscript chose names in the first message; others may differ.
    runs = read_runs(topic, path)
    ours = [run for run in runs if not _is_foreign(run.shape, dimensions)] or runs
    odd = next((run for run in ours if list(run.shape.context) != dimensions.context), None)
    if note is not None and odd is not None and odd.shape.labels is None:
        note(
            f"speaks of {dimensions.context} at first, but of {list(odd.shape.context)} in message"
            f" {odd.messages.min()}. Those names are not one to a value, so it is read by position."
        )
    is_named = dimensions.are_chosen and dimensions.are_labels
    parts = by_publisher(topic, ours, dimensions.names, note) if is_named else []
    return [
        _published(topic, own, dimensions, columns)
        for columns, own in parts or [(list(range(len(dimensions.names))), ours)]
    ]


def _first_with_values(topic: Topic, path: FieldPath) -> tuple[int, Shape]:
    message, whole = topic.first(), path
    while _has_subscript(whole):
        whole = whole[:-1]
    with contextlib.suppress(DataError):  # If no later message does better, it is raised below.
        if (run := read_one(topic, message, path)).values.size:
            return message, run.shape
    with contextlib.suppress(DataError):
        if not read_one(topic, message, whole).values.size:
            filled = [run.messages for run in read_runs(topic, whole) if run.values.size]
            messages = np.sort(np.concatenate(filled or [np.array([message])]))
            message = int(messages[topic.log_times[messages].argmin()])
    return message, read_one(topic, message, path).shape


def _is_foreign(shape: Shape, dimensions: Dimensions) -> bool:
    """Whether messages say nothing about these dimensions."""
    if not dimensions.are_labels:
        return False
    names = shape.labels or shape.context
    is_others = bool(names) and dimensions.are_chosen and set(names).isdisjoint(dimensions.names)
    return is_others or not shape.names()


def _published(
    topic: Topic, runs: list[Run], dimensions: Dimensions, columns: list[int]
) -> Published:
    own = dimensions._replace(names=[dimensions.names[column] for column in columns])
    arranged = [_arranged(topic, run, own, runs) for run in runs]
    messages = runs[0].messages if len(runs) == 1 else np.concatenate([r.messages for r in runs])
    values = arranged[0] if len(arranged) == 1 else np.concatenate(arranged)
    if (messages[1:] > messages[:-1]).all():
        return Published(columns, messages, values)
    order = np.argsort(messages)
    return Published(columns, messages[order], values[order])


def _has_subscript(path: FieldPath) -> bool:
    return bool(path) and not isinstance(path[-1], str)


def _arranged(topic: Topic, run: Run, dimensions: Dimensions, runs: list[Run]) -> Array:
    names, wanted = run.shape.names(), dimensions.names
    if names == wanted:
        return run.values
    where = topic.label(int(run.messages.min()))
    columns = {name: column for column, name in enumerate(names)}
    if dimensions.are_chosen and run.shape.labels is None:
        # `pose.position.x` may be chosen as `x`, if no other value ends so.
        for name in wanted:
            ending = [column for column, full in enumerate(names) if full.endswith(f".{name}")]
            if len(ending) == 1:
                columns.setdefault(name, ending[0])
    missing = [name for name in wanted if name not in columns]
    if missing and (dimensions.are_labels or dimensions.are_chosen or len(names) == len(wanted)):
        raise _no_such_name(where, missing, run, dimensions, runs)
    if len(names) != len(wanted) and not dimensions.are_chosen:
        remedy = (
            "Choose the ones to read with names."
            if dimensions.are_labels
            else "Choose a slice such as [0:6]."
        )
        raise DataError(
            f"{where} has {len(names)} values, but the dataset's first has {len(wanted)}. {remedy}",
            "width",
        )
    return run.values[:, [columns[name] for name in wanted]]


def _no_such_name(
    where: str, missing: list[str], run: Run, dimensions: Dimensions, runs: list[Run]
) -> DataError:
    known = list(dict.fromkeys(name for each in runs for name in each.shape.names()))
    name = next((name for name in missing if name not in known), missing[0])
    names = run.shape.names()
    remedy = suggest(name, names if name in known else known)
    has_others = missing == dimensions.names or not set(names).issubset(dimensions.names)
    if dimensions.are_labels and not dimensions.are_chosen and has_others:
        remedy = f"If publishers share the topic, list the values that you want: names: {known}."
    return DataError(f"{where} has no value named {name!r}. {remedy}", "missing-name")
