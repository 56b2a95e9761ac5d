"""The entry point: whatever ends a command becomes one line and an exit status.

It imports little, so that Ctrl-C and a lack of memory are handled from the first moment.
"""

from __future__ import annotations

import io
import os
import sys

from roboreel._cli import interrupts

_NO_MEMORY = (
    "can't start new thread",
    "failed to map segment",
    "annot allocate memory",
    "can't allocate memory",
    "std::bad_alloc",
    "Failed to launch worker thread",
)
"""What Python and the libraries say when they raise something other than a `MemoryError`."""


def main() -> None:
    """Exit 0 is success, 1 a fault in the data or the machine, 2 a wrong call, 130 Ctrl-C."""
    with interrupts.handled():
        _prepare_streams()
        try:
            _run()
        except Exception as error:
            if interrupts.was_pressed() or (message := _explain(error)) is None:
                raise
            _drop_unwritten_output()
            sys.exit(f"error: {message}" if message else 1)


def _prepare_streams() -> None:
    """What a terminal cannot show is spelt out, and a closed stream takes anything."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _run() -> None:
    from roboreel._cli.app import run

    try:
        run(sys.argv[1:])
    finally:
        sys.stdout.flush()


def _explain(error: Exception) -> str | None:
    """What the machine refused. None for anything else, which is a bug and gets its traceback."""
    if isinstance(error, BrokenPipeError):
        return ""
    if _lacks_memory(error):
        return "There is not enough memory. Free some, raise the limit, or ask for less at once."
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        place = "" if error.filename is None else f"{error.filename!r}: "
        return f"{place}{os.strerror(error.errno)}."
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object!r:.200} is not valid {error.encoding}. Give it a name that is."
    return None


def _lacks_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, MemoryError)
        or any(sign in str(error) for sign in _NO_MEMORY)
        or _lacks_memory(error.__cause__)
    )


def _drop_unwritten_output() -> None:
    """Else Python tries again as it exits, and reports that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
