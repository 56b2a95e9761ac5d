"""A setting that holds within a `with` block, for code too far below to be handed it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Ambient(Generic[T]):
    """Each thread has its own value, which is None until it is set."""

    def __init__(self, name: str) -> None:
        self._variable: contextvars.ContextVar[T | None] = contextvars.ContextVar(
            name, default=None
        )

    def get(self) -> T | None:
        return self._variable.get()

    @contextlib.contextmanager
    def set(self, value: T | None) -> Iterator[None]:
        token = self._variable.set(value)
        try:
            yield
        finally:
            self._variable.reset(token)
