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
        """Report something that was tolerated or corrected. `roboreel check` lists it.

        Args:
            code: A stable name for its kind.
            message: What was found, and how it was read.
            episode: The `episode_index` that it concerns, if one.
            feature: The key that it concerns, if one.
        """
        notice = Notice(code, message, episode, feature)
        self._seen.setdefault(episode, {})[notice] = None
        if self._warned.setdefault((code, feature), notice) is notice:
            warn(message)

    def about(self, episode: int | None) -> list[Notice]:
        """The notices about one episode.

        Args:
            episode: Its `episode_index`, or None for those about no one episode.
        """
        return list(self._seen.get(episode, ()))

    def everything(self) -> list[Notice]:
        """All notices, episode by episode."""
        return [notice for episode in list(self._seen) for notice in self.about(episode)]


def warn(message: str) -> None:
    """Issue a `RoboreelWarning` that points at the caller's line, not at ours.

    Args:
        message: What looks wrong, and what to do about it.
    """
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
