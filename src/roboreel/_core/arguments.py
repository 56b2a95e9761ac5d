"""Checks of arguments, so that a value that would be misread is refused in the same words."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from roboreel._core.errors import UsageError

T = TypeVar("T")


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    allowed = list(choices)
    if value not in allowed:
        raise UsageError(f"{option} must be {' or '.join(map(repr, allowed))}, not {value!r}.")


def require_whole(option: str, value: object, least: int) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise UsageError(f"{option} must be a whole number of at least {least}, not {value!r}.")
    return int(value.__index__())


def require_list(option: str, values: Iterable[T]) -> list[T]:
    """`values` as a list. One string is refused, since it would pass as its letters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UsageError(f"{option} must be a list, such as [{values!r}].")
    return list(values)


def require_flag(option: str, value: Any) -> bool:
    """`value` as a bool. None, 0 and 1 pass; text such as "false" or a folder would be True."""
    if value is None or (getattr(value, "ndim", 0) == 0 and value in (False, True)):
        return bool(value)
    raise UsageError(f"{option} must be True or False, not {value!r:.80}.")


def require_number(option: str, value: Any) -> float:
    """`value` as a float, if it is a finite number. True and text are none."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise UsageError(f"{option} must be a finite number, not {value!r:.80}.")
    return float(value)


def require_mapping(option: str, value: Any, example: str) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"{option} must be a dict, such as {example}, not {value!r:.80}.")
    return dict(value)


def require_path(option: str, value: Any) -> str:
    """`value` as text, with ~ expanded. An empty one is refused, since it would pass as "."."""
    path = os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else ""
    if not path or "\0" in path:
        raise UsageError(f"{option} must be a path, not {value!r:.80}.")
    return os.path.expanduser(path)


def require_utf8(path: str) -> None:
    """For a dataset that is to be written. Parquet's writer, and LeRobot, take no other path."""
    if path != path.encode(errors="replace").decode():
        raise UsageError(f"{path!a} is not valid UTF-8. Choose a folder whose path is.")
