"""The errors that roboreel raises on purpose, and the wording they share."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence


def leave_out_with(option: str) -> str:
    return f'Leave the episode out with {option}, or run "roboreel check" for the full list.'


LEAVE_OUT = leave_out_with("exclude_episodes=")


class RoboreelError(Exception):
    """Base of every deliberate error."""


class DataError(RoboreelError):
    """The data is damaged, incomplete or at odds with itself.

    Args:
        message: Where the fault lies, what was expected and what was found.
        code: A stable name for the kind of fault, such as "frame-count".
        remedy: What to do about it, where that depends on the caller.

    Attributes:
        code: A stable name for the kind of fault.
        problem: The message up to the remedy.
        remedy: What to do about it, where that depends on the caller. It ends the message.
    """

    def __init__(self, message: str, code: str = "unreadable", remedy: str = "") -> None:
        super().__init__(f"{message} {remedy}" if remedy else message)
        self.code, self.problem, self.remedy = code, message, remedy

    def at(self, place: str, remedy: str = "") -> DataError:
        """The same fault, with the place that a lower layer could not know put first.

        Args:
            place: Such as "episode 3, action".
            remedy: The one to end the message with, if not this error's own.
        """
        problem = self.problem if remedy in ("", self.remedy) else str(self)
        return type(self)(f"{place}: {problem}", self.code, remedy or self.remedy)


class UsageError(RoboreelError, ValueError):
    """A call, option or config asks for something that cannot be done."""


class OutOfRangeError(UsageError, IndexError):
    """A sample or episode number lies outside the dataset."""


class WriteError(RoboreelError):
    """Something could not be stored. What was saved before is unharmed."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the real names nearest to a wrong one.

    Args:
        name: The one that was not found.
        known: Those that exist.

    Examples:
        >>> roboreel.formats.suggest("acton", ["action", "reward"])
        "Did you mean 'action'?"
    """
    names = list(known)
    if near := difflib.get_close_matches(name, names, n=3, cutoff=0.6):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    if not names:
        return "There are none."
    return f"Choose from {some(list(map(repr, names)), 12)}."


def some(names: Sequence[str], most: int = 8) -> str:
    """The first few of a list that may be long."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Put a place before the message of any `DataError` or `UsageError` raised within.

    Args:
        place: Such as a file's path, or "episode 3".
    """
    try:
        yield
    except DataError as error:
        raise error.at(place) from error
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from error
