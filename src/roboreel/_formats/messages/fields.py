"""Field paths such as `pose.position` or `position[0:6]`, and the numbers that they pick."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.errors import DataError, UsageError, suggest
from roboreel._formats.messages.encodings.reader import Located

Picker = Callable[[Any], tuple[list[Any], "Shape"]]
FieldPath = tuple[str | int | slice | Picker, ...]
"""A function, as its only step, picks in place of `pick`."""

_Names = tuple[str, ...] | None

_STEP = re.compile(
    r"\.([^.\[\]]+)|\[\s*(-?[0-9]{1,9})\s*\]|\[\s*(-?[0-9]{1,9})?\s*:\s*(-?[0-9]{1,9})?\s*\]"
)
_NAME_FIELDS = ("name", "names", "joint_names")
_JOINT_ARRAYS = ("position", "velocity", "effort")
"""A JointState may leave any of them empty, which JSON writers often do by leaving it out."""
_BOOKKEEPING = ("header", "stamp", "timestamp", "layout")
"""Skipped when the message around them is flattened."""


class NoSuchFieldError(DataError):
    """A path names something that a message does not have."""


class Shape(NamedTuple):
    """What each of some numbers is."""

    leaves: tuple[tuple[str, int | None], ...]
    """The path of each scalar (None) or array (its length)."""
    labels: tuple[str, ...] | None
    """The names that the message itself gives them, as JointState does."""
    context: tuple[str, ...] = ()
    """Without `labels`, any names that it gives to them or around them, but not one to each."""

    def names(self) -> list[str]:
        if self.labels is not None:
            return list(self.labels)
        return [
            n
            for path, count in self.leaves
            for n in ([path] if count is None else (f"{path}[{i}]" for i in range(count)))
        ]


def parse_path(text: str) -> FieldPath:
    rest = text if text[:1] in ".[" else f".{text}"
    steps = list[str | int | slice]()
    while rest:
        if (match := _STEP.match(rest)) is None:
            raise UsageError(
                f"{text!r} is not a field. Write it as pose.position, data[3] or data[0:6]."
            )
        name, index, start, stop = match.groups()
        steps.append(
            name or (int(index) if index else slice(start and int(start), stop and int(stop)))
        )
        rest = rest[match.end() :]
    return tuple(steps)


def pick(message: Any, path: FieldPath) -> tuple[list[Any], Shape]:
    """The scalars and arrays at `path`, flattened in schema order, and what they are."""
    value, labels, owners, name = message, None, None, ""
    for step in path:
        if callable(step):
            return step(message)
        if isinstance(step, str):
            labels = _labels(value) or labels
            value, name = _member(value, step), f"{name}.{step}".lstrip(".")
            continue
        items = _items(value, step, name)
        if _is_flat(items):
            labels = _chosen(_labels(value) or labels, items, step)
        else:
            owners = _chosen(_labels(items), items, step) or owners
        value, name = items[step], name + (f"[{step}]" if isinstance(step, int) else "")
    if isinstance(value, dict) and _labels(value) is not None:
        arrays = [key for key, item in value.items() if _is_flat(item)]
        if len(arrays) > 1:
            raise NoSuchFieldError(
                f"it holds several vectors. Add a field: {', '.join(arrays)}.", "no-such-field"
            )
    found = list(_leaves(value, name))
    return [leaf for _, leaf in found], _shape(found, value, _labels(value) or labels, owners)


def member_at(message: Any, path: FieldPath) -> Any:
    """Whatever lies at `path`, which may be text."""
    for step in path:
        assert not callable(step)
        message = (
            _member(message, step) if isinstance(step, str) else _items(message, step, "")[step]
        )
    return message


def _chosen(names: _Names, items: Any, step: int | slice) -> _Names:
    """The names of the items that a subscript chooses, if there is one for each item."""
    if names is None or len(names) != len(items):
        return names
    return names[step] if isinstance(step, slice) else (names[step],)


def _shape(found: list[tuple[str, Any]], value: Any, labels: _Names, owners: _Names) -> Shape:
    """`owners` name the records that the numbers were taken from."""
    leaves = tuple((name, len(leaf) if _is_array(leaf) else None) for name, leaf in found)
    width = sum(1 if count is None else count for _, count in leaves)
    # A message's fields are no list that names could run along, unless it is just one array.
    is_list = not isinstance(value, dict) or (len(found) == 1 and _is_array(found[0][1]))
    if labels is not None and is_list and len(set(labels)) == len(labels) == width:
        return Shape(leaves, labels)
    return Shape(leaves, None, owners or labels or ())


def _labels(value: Any) -> _Names:
    if isinstance(value, dict):
        lists = (value.get(key) for key in _NAME_FIELDS)
        names = next((each for each in lists if isinstance(each, list)), None)
    else:
        is_records = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        names = (
            [item.get("name", item.get("child_frame_id")) for item in value] if is_records else None
        )
    return (
        tuple(names) if names is not None and all(isinstance(name, str) for name in names) else None
    )


def _member(value: Any, name: str) -> Any:
    if isinstance(value, list) and value:
        return [_member(item, name) for item in value]
    fields = value if isinstance(value, dict) else {}
    if name not in fields:
        if name in _JOINT_ARRAYS and _labels(fields) is not None:
            return np.empty(0)
        raise NoSuchFieldError(
            f"it has no field {name!r}. {suggest(name, fields)}", "no-such-field"
        )
    return fields[name]


def _items(value: Any, step: int | slice, name: str) -> Any:
    """What a subscript chooses from."""
    if isinstance(value, dict):
        vectors = [
            item for key, item in value.items() if key not in _BOOKKEEPING and _is_array(item)
        ]
        value = vectors[0] if len(vectors) == 1 else value
    if not (_is_array(value) or isinstance(value, list)):
        raise NoSuchFieldError(
            f"{name or 'it'} is not an array, so it takes no [ ].", "no-such-field"
        )
    ends = [step + (step >= 0)] if isinstance(step, int) else [step.start or 0, step.stop or 0]
    if (needed := max(map(abs, ends))) > len(value):
        raise NoSuchFieldError(
            f"{name or 'it'} has {len(value)} values, but {needed} are needed.", "no-such-field"
        )
    return value


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(item, str) and not _is_bookkeeping(key, item):
                yield from _leaves(item, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):
        if not all(isinstance(item, str) for item in value):
            for place, item in enumerate(value):
                yield from _leaves(item, f"{name}[{place}]")
    elif isinstance(value, np.ndarray | np.generic | Located | float) or (
        isinstance(value, int) and abs(value) < 2**64
    ):
        yield name, value
    else:
        found = "absent" if value is None else f"{value!r:.40}"
        raise DataError(f"{name or 'it'} should be a number, but is {found}.", "not-a-number")


def _is_bookkeeping(key: str, value: Any) -> bool:
    return key in _BOOKKEEPING and (isinstance(value, dict) or value is None or key == "timestamp")


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or (isinstance(value, Located) and value.count is not None)


def _is_flat(value: Any) -> bool:
    """Whether a value is a plain run of numbers."""
    if not isinstance(value, list):
        return _is_array(value)
    return bool(value) and not any(
        isinstance(item, dict | list | str) or _is_array(item) for item in value
    )
