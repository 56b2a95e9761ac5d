"""Honouring a user's `__getitem__`, which in turn calls the dataset that it overrides."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from roboreel._sampling.batches import EpochIndex

_asked: ContextVar[tuple[object, Any] | None] = ContextVar("asked", default=None)


def tracked(getitem: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`getitem`, noting while it runs which sample it was asked for."""

    @functools.wraps(getitem)
    def call(dataset: object, index: Any) -> Any:
        if is_within(dataset):
            return getitem(dataset, index)
        token = _asked.set((dataset, index))
        try:
            return getitem(dataset, index)
        finally:
            _asked.reset(token)

    return call


def is_within(dataset: object) -> bool:
    return (asked := _asked.get()) is not None and asked[0] is dataset


def with_epoch(dataset: object, index: Any) -> Any:
    """An override may work out another index, which then lacks the epoch that it was given."""
    owner, asked = _asked.get() or (None, None)
    if owner is dataset and isinstance(asked, EpochIndex) and hasattr(index, "__index__"):
        return EpochIndex(index, asked.epoch, asked.draw)
    return index
