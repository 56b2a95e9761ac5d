"""One text or number from each of a topic's messages, as marks and tasks are sent."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.columns import read_runs
from roboreel._formats.messages.fields import FieldPath, Shape, member_at, pick
from roboreel._formats.messages.topic import Topic


class Scalars(NamedTuple):
    values: list[Any]
    """Each distinct one."""
    codes: Ints
    """For each message, a place among them."""


def read_scalars(topic: Topic, path: FieldPath) -> Scalars:
    """Without a `path`, a message's `data`, or else its only field."""
    topic.require_messages()
    known, codes = dict[Any, int](), np.empty(topic.count, np.int64)
    for messages, numbers, shape in read_runs(topic, (functools.partial(_pick, path),)):
        distinct, places = np.unique(numbers, return_inverse=True)
        own = [known.setdefault(value, len(known)) for value in shape.context or distinct.tolist()]
        codes[messages] = own[0] if shape.context else np.array(own)[places.ravel()]
    return Scalars(list(known), codes)


def _pick(path: FieldPath, message: Any) -> tuple[list[Any], Shape]:
    """A text is the shape's context."""
    value = member_at(message, path)
    if isinstance(value, dict):
        names = ["data"] if "data" in value else [n for n in value if n not in _TIMES]
        if len(names) != 1:
            raise DataError(f"it has the fields {names}. Choose one with field.", "no-such-field")
        value = value[names[0]]
    if isinstance(value, str):
        return [], Shape((), None, (value,))
    leaves, shape = pick(value, ())
    if (count := len(shape.names())) != 1:
        raise DataError(f"it has {count} values, but one is needed. Choose it with field.", "width")
    return leaves, Shape((), None)


_TIMES = ("header", "stamp", "timestamp")
