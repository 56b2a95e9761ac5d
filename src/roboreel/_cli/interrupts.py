"""Ctrl-C ends a command soon, quietly and with status 130, whatever the libraries make of it.

Some swallow a `KeyboardInterrupt`, some turn it into another error, and some wait for workers that
are gone. All that we write survives a kill, so a command that lingers is ended outright.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_STATUS = 130
_GRACE_SECONDS = 5

_pressed = threading.Event()


def was_pressed() -> bool:
    return _pressed.is_set()


@contextlib.contextmanager
def handled() -> Iterator[None]:
    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # Not in the background.
            signal.signal(signal.SIGINT, _interrupt)
        yield
    except KeyboardInterrupt:
        sys.exit(_STATUS)
    finally:
        if signal.getsignal(signal.SIGINT) is _interrupt:  # While Python shuts down.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if was_pressed():
            sys.exit(_STATUS)


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second press does not wait.
    _pressed.set()
    sys.unraisablehook = lambda _: None
    threading.excepthook = lambda _: None
    _thread.start_new_thread(_end_soon, ())  # Takes no lock that the interrupted code could hold.
    raise KeyboardInterrupt


def _end_soon() -> None:
    time.sleep(_GRACE_SECONDS)
    os._exit(_STATUS)


def shield_workers() -> None:
    """Start `multiprocessing`'s workers deaf to Ctrl-C. Their parent stops them.

    A terminal sends it to each of them, and one that is still importing would print a traceback.
    """
    from multiprocessing import util

    spawn = util.spawnv_passfds

    def spawn_shielded(*arguments: Any) -> int:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return spawn(*arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    util.spawnv_passfds = spawn_shielded  # type: ignore[assignment]
