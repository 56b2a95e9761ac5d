"""Decoded groups that the cache has no room for, held in memory while a block shuffle uses them."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator

from roboreel._model.source import Array
from roboreel._storage.memo import Memo

_WINDOWS_HELD = 3
"""One window's blocks are served while the next's are decoded, and each may straddle."""

_current: contextvars.ContextVar[HeldFrames | None] = contextvars.ContextVar("held", default=None)


class HeldFrames:
    """Thread-safe. Each camera key has its own room, counted in frames."""

    def __init__(self, window: int) -> None:
        self.window = window
        self._cameras: dict[str, Memo[Array]] = {}

    def group(self, camera: str, name: Hashable, decode: Callable[[], Array]) -> Array:
        return self._memo(camera).get(name, decode)

    def has(self, camera: str, name: Hashable) -> bool:
        """Whether a group is held, or on its way."""
        return self._memo(camera).knows(name)

    def _memo(self, camera: str) -> Memo[Array]:
        return self._cameras.get(camera) or self._cameras.setdefault(
            camera, Memo(_WINDOWS_HELD * self.window, len)
        )


@contextlib.contextmanager
def holding(held: HeldFrames | None) -> Iterator[None]:
    """Let the cameras that this thread reads use `held`."""
    token = _current.set(held)
    try:
        yield
    finally:
        _current.reset(token)


def held_frames() -> HeldFrames | None:
    return _current.get()
