"""What was tolerated or corrected on reading: warned about once, and remembered in full."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SKIPPED = (_PACKAGE, functools.__file__, contextlib.__file__)


class RoboreelWarning(UserWarning):
    """Something in the data was odd, and roboreel says how it read it."""


@dataclass(frozen=True)
class Notice:
    code: str
    message: str
    episode: int | None = None
    feature: str | None = None


@dataclass
class Notices:
    """The notices of one source. Only the first of each code and feature becomes a warning."""

    _seen: dict[int | None, dict[Notice, None]] = field(default_factory=dict)
    _warned: dict[tuple[str, str | None], Notice] = field(default_factory=dict)

    def add(
        self, code: str, message: str, *, episode: int | None = None, feature: str | None = None
    ) -> None:
        notice = Notice(code, message, episode, feature)
        self._seen.setdefault(episode, {})[notice] = None
        if self._warned.setdefault((code, feature), notice) is notice:
            warn(message)

    def about(self, episode: int | None) -> list[Notice]:
        """With None, those about no one episode."""
        return list(self._seen.get(episode, ()))

    def everything(self) -> list[Notice]:
        return [notice for episode in list(self._seen) for notice in self.about(episode)]


def warn(message: str) -> None:
    """Issue a `RoboreelWarning` that points at the caller's line, not at ours."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_SKIPPED):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RoboreelWarning, stacklevel=level)


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """For reading whose notices are reported another way, or have been already."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RoboreelWarning)
        yield
