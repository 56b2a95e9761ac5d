"""Tells functions apart that were given the same version, as those made in a loop are."""

from __future__ import annotations

import contextlib
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import xxhash

from roboreel._storage.cache_home import digest

_DEPTH = 6


def fingerprint(value: Any, depth: int = _DEPTH) -> object:
    """A function's code and the plain data that it holds. Any other object counts by its type."""
    if value is None or isinstance(value, str | bytes | int | float | slice | range):
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return value.dtype.str, value.shape, xxhash.xxh3_128_hexdigest(data)
    parts = _parts(value) if depth else []
    prints = [digest(fingerprint(part, depth - 1)) for part in parts]
    is_unordered = isinstance(value, set | frozenset)
    return type(value).__qualname__, sorted(prints) if is_unordered else prints


def _parts(value: Any) -> list[Any]:
    match value:
        case list() | tuple() | set() | frozenset():
            return list(value)
        case dict():
            return [*value, *value.values()]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__]
        case CodeType():
            return [value.co_code, *value.co_names, *value.co_consts]
        case FunctionType():
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *_held(value)]
    return []


def _held(function: FunctionType) -> list[Any]:
    """What it closes over, and the globals that it names."""
    held = [function.__globals__.get(name) for name in function.__code__.co_names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            held.append(cell.cell_contents)
    return held
