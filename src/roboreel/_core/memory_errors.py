"""Telling a lack of memory from a fault in the data, whatever error it came wrapped in."""

from __future__ import annotations

from roboreel._core.errors import RoboreelError

_SIGNS = (
    "can't start new thread",
    "failed to map segment",
    "annot allocate memory",
    "can't allocate memory",
    "std::bad_alloc",
    "out of memory",
    "out of shared memory",
    "Failed to launch worker thread",
)
"""What Python and the libraries say when they raise something other than a `MemoryError`."""


def memory_error(error: BaseException) -> BaseException | None:
    """The innermost of an error and its causes that says that memory ran out."""
    if error.__cause__ is not None and (inner := memory_error(error.__cause__)):
        return inner
    if isinstance(error, RoboreelError):  # Its words may quote the data.
        return None
    is_lack = isinstance(error, MemoryError) or any(sign in str(error) for sign in _SIGNS)
    return error if is_lack else None
