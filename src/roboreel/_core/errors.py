"""The errors that roboreel raises on purpose, and the wording they share."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

LEAVE_OUT = (
    'Leave the episode out with exclude_episodes=, or run "roboreel check" for the full list.'
)


class RoboreelError(Exception):
    """Base of every deliberate error."""


class DataError(RoboreelError):
    """The data is damaged, incomplete or at odds with itself.

    Attributes:
        code: A stable name for the kind of fault.
    """

    def __init__(self, message: str, code: str = "unreadable") -> None:
        super().__init__(message)
        self.code = code

    def at(self, place: str, remedy: str = "") -> DataError:
        """The same fault, with the place that a lower layer could not know put first."""
        return type(self)(f"{place}: {self} {remedy}".rstrip(), self.code)


class UsageError(RoboreelError, ValueError):
    """A call, option or config asks for something that cannot be done."""


class OutOfRangeError(UsageError, IndexError):
    """A sample or episode number lies outside the dataset."""


class WriteError(RoboreelError):
    """Something could not be stored. What was saved before is unharmed."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the real names nearest to a wrong one."""
    names = list(known)
    if near := difflib.get_close_matches(name, names, n=3, cutoff=0.6):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    if not names:
        return "There are none."
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"Choose from {', '.join(map(repr, names[:12]))}{more}."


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
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UsageError(f"{option} must be a list, such as [{values!r}].")
    return list(values)


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the message of a fault or a wrong call within."""
    try:
        yield
    except DataError as error:
        raise error.at(place) from error
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from error
