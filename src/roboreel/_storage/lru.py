"""Bounded in-process caches for things that are costly to make.

`functools.lru_cache` cannot weigh its entries, and lets two threads make the same one.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from roboreel._core.resources import memory_limit

V = TypeVar("V")

_MOST_BYTES = 384 << 20

_caches: weakref.WeakSet[LRUCache[Any]] = weakref.WeakSet()


def _one(_: object) -> int:
    return 1


class LRUCache(Generic[V]):
    """Keeps the most recently used values up to a total weight, and always the newest.

    Thread-safe and fork-safe. It pickles empty.
    """

    def __init__(self, capacity: int, weigh: Callable[[V], int] = _one) -> None:
        self._capacity, self._weigh = capacity, weigh
        self._reset()
        _caches.add(self)

    def _reset(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()
        self._making: dict[Hashable, threading.Lock] = {}
        self.has_overflowed = False

    def get(self, key: Hashable, make: Callable[[], V]) -> V:
        """The value that is kept for a key, or else a new one, which is then kept.

        Args:
            key: It must change whenever the value may have.
            make: Gives the value. Other threads that want it meanwhile wait.
        """
        with self._lock:
            if (entry := self._entries.get(key)) is not None:
                self._entries.move_to_end(key)
                return entry[0]
            making = self._making.setdefault(key, threading.Lock())
        with making:
            try:
                if (entry := self._entries.get(key)) is not None:
                    return entry[0]
                return self._keep(key, make())
            finally:
                self._making.pop(key, None)

    def knows(self, key: Hashable) -> bool:
        """Whether a value is kept or being made.

        Args:
            key: As `get` takes it.
        """
        return key in self._making or key in self._entries

    def peek(self, key: Hashable) -> V | None:
        """The value that is kept, or None. It does not count as a use.

        Args:
            key: As `get` takes it.
        """
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def forget(self, key: Hashable) -> None:
        """Drop a value, if it is kept.

        Args:
            key: As `get` takes it.
        """
        with self._lock:
            if (entry := self._entries.pop(key, None)) is not None:
                self._weight -= entry[1]

    def _keep(self, key: Hashable, value: V) -> V:
        weight = self._weigh(value)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, weight
                self._weight += weight
        while self._weight > self._capacity and self._drop_oldest():
            pass
        return value

    def _drop_oldest(self) -> bool:
        with self._lock:
            if len(self._entries) < 2:
                return False
            self._weight -= self._entries.popitem(last=False)[1][1]
            self.has_overflowed = True
            return True

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._capacity, self._weigh)


class MemoryCache(LRUCache[V]):
    """A module's cache of recently used values. Thread-safe and fork-safe, and it pickles empty.

    All such caches share one budget of memory. When that is spent, the one that is fullest for its
    own capacity gives way. So a stream of chunks cannot push out the indexes, as it would under one
    common order.

    Args:
        capacity: The most bytes to keep. The newest value stays even if it is larger.
        weigh: Gives the bytes that a value holds.
    """

    def __init__(self, capacity: int, weigh: Callable[[V], int]) -> None:
        super().__init__(capacity, weigh)
        _memory_caches.append(self)

    def _keep(self, key: Hashable, value: V) -> V:
        super()._keep(key, value)
        while sum(cache._weight for cache in _memory_caches) > memory_budget():
            fullest = sorted(_memory_caches, key=lambda cache: -cache._weight / cache._capacity)
            if not any(cache._drop_oldest() for cache in fullest):
                break
        return value


_memory_caches: list[MemoryCache[Any]] = []


def memory_budget() -> int:
    """The bytes that one process may spend on caches in memory."""
    return min(_MOST_BYTES, memory_limit() // 16)


def _after_fork() -> None:
    """A thread that did not come along may have held a lock, halfway through a change."""
    for cache in _caches:
        if cache._lock.locked() or cache._making:
            cache._reset()


os.register_at_fork(after_in_child=_after_fork)
