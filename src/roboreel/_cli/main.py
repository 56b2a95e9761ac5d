"""The entry point: whatever ends a command becomes one line and an exit status.

It imports little, so that Ctrl-C and a lack of memory are handled from the first moment.
"""

from __future__ import annotations

import io
import os
import sys

from roboreel._cli import interrupts
from roboreel._core.memory_errors import memory_error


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
    if lack := memory_error(error):
        said = str(lack).strip().rpartition("\n")[2] or type(lack).__name__
        return f"There is not enough memory ({said:.200}). Free some, or ask for less at once."
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        place = "" if error.filename is None else f"{error.filename!r}: "
        return f"{place}{os.strerror(error.errno)}."
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object!r:.200} is not valid {error.encoding}. Give it a name that is."
    return None


def _drop_unwritten_output() -> None:
    """Else Python tries again as it exits, and reports that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
