"""A field as one array for a whole topic, its values matched by name from message to message."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError, suggest
from roboreel._formats.messages.columns import Run, read_one, read_runs
from roboreel._formats.messages.fields import FieldPath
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


def first_dimensions(topic: Topic, path: FieldPath, chosen: Sequence[str] | None) -> Dimensions:
    """The `chosen` names, or else those of the topic's first message."""
    message = topic.first()
    shape = read_one(topic, message, path).shape
    are_labels = shape.labels is not None
    if not shape.names():
        raise DataError(f"{topic.label(message)} holds no numbers there.", "not-a-number")
    if chosen is not None:
        return Dimensions(list(chosen), are_labels, True, list(shape.context))
    are_chosen = are_labels and _has_subscript(path)
    return Dimensions(shape.names(), are_labels, are_chosen, list(shape.context))


def read_vectors(
    topic: Topic, path: FieldPath, dimensions: Dimensions, note: Callable[[str], None] | None = None
) -> tuple[Ints, Array]:
    """The numbers of the messages, rising, and their values: [messages, dimensions].

    Where names were chosen, a message with none of them is another publisher's, and is skipped.
    `note` hears of names that change but cannot be matched, in words to follow the topic's name.
    """
    while dimensions.are_labels and _has_subscript(path):
        path = path[:-1]  # The subscript chose names in the first message; others may differ.
    runs = read_runs(topic, path)
    wanted = set(dimensions.names)
    is_shared = dimensions.are_chosen and dimensions.are_labels
    ours = [
        run
        for run in runs
        if not (is_shared and run.shape.labels and wanted.isdisjoint(run.shape.labels))
    ]
    odd = next((run for run in ours if list(run.shape.context) != dimensions.context), None)
    if note is not None and odd is not None and odd.shape.labels is None:
        note(
            f"speaks of {dimensions.context} at first, but of {list(odd.shape.context)} in message"
            f" {odd.messages.min()}. Those names are not one to a value, so it is read by position."
        )
    arranged = [_arranged(topic, run, dimensions) for run in ours or runs]
    if not arranged:
        return np.empty(0, np.int64), np.empty((0, len(dimensions.names)))
    messages = np.concatenate([run.messages for run in ours])
    values = arranged[0] if len(arranged) == 1 else np.concatenate(arranged)
    if (messages[1:] > messages[:-1]).all():
        return messages, values
    order = np.argsort(messages)
    return messages[order], values[order]


def _has_subscript(path: FieldPath) -> bool:
    return bool(path) and not isinstance(path[-1], str)


def _arranged(topic: Topic, run: Run, dimensions: Dimensions) -> Array:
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
        raise DataError(
            f"{where} has no value named {missing[0]!r}. {suggest(missing[0], names)}",
            "missing-name",
        )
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
