"""Requests that are tried again, after a growing pause or the one that the server asks for."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from roboreel._core.errors import DataError, RoboreelError
from roboreel._core.threads import checkpoint
from roboreel._storage.failures import Failure, passing_failure

T = TypeVar("T")

ATTEMPTS = 5
LONGEST_WAIT = 900
"""The seconds that one request spends at most on pauses that the server asks for."""
_FIRST_PAUSE = 0.2

_quiet_until: dict[str, float] = {}
"""By server, so that a pause holds for every thread and dataset."""

log = logging.getLogger("roboreel")


def retrying(ask: Callable[[], T], where: str, *, server: str, is_web: bool) -> T:
    """A refusal that says when to come back does not count as a failed attempt."""
    failed, waited, resume = 0, 0.0, 0.0
    while True:
        _wait(server, resume)
        try:
            return ask()
        except RoboreelError:
            raise
        except Exception as error:  # Each file system has errors of its own; all are named.
            failure = passing_failure(where, error, is_web=is_web)
        if failure.retry_after:
            waited += max(1.0, failure.retry_after)
            _keep_quiet(server, where, failure, waited)
        elif (failed := failed + 1) < ATTEMPTS:
            resume = time.monotonic() + _FIRST_PAUSE * (2**failed - 1)
        else:
            raise DataError(
                f"{where} could not be read in {ATTEMPTS} attempts ({failure.name}). Check the"
                " connection, and try again."
            )


def _keep_quiet(server: str, where: str, failure: Failure, waited: float) -> None:
    asked = f"the server asks for a pause of {failure.retry_after:,.0f} s ({failure.name})"
    if waited > LONGEST_WAIT:
        raise DataError(
            f"{where} cannot be read now: {asked}, and a request waits {LONGEST_WAIT} s at most."
            " Try again later, or download the dataset."
        )
    now, until = time.monotonic(), _quiet_until.get(server, 0.0)
    if until <= now:
        log.warning("Waiting to read %s: %s.", where, asked)
    _quiet_until[server] = max(until, now + failure.retry_after)


def _wait(server: str, resume: float) -> None:
    checkpoint()
    while (left := max(resume, _quiet_until.get(server, 0.0)) - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))
        checkpoint()
