"""What a failed request means. Of its error only the status or the type is ever shown."""

from __future__ import annotations

import contextlib
import email.utils
import errno
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from roboreel._core.errors import DataError, WriteError
from roboreel._storage.files import FileChangedError


class MissingError(DataError):
    pass


class ForbiddenError(DataError):
    """HTTP 403."""


class Failure(NamedTuple):
    """One that another attempt may not meet."""

    name: str
    retry_after: float = 0.0
    """The seconds for which the server asked to be left alone."""


def passing_failure(where: str, error: Exception, *, is_web: bool) -> Failure:
    """The failure, if another attempt may not meet it. Any other is raised."""
    (status, headers), kind = _reply(error), type(error).__name__
    if status == 412 or kind == "FileExpired":
        raise changed(where) from None
    is_unreachable = is_web and error.__cause__  # fsspec calls that a missing file too.
    is_missing = isinstance(error, FileNotFoundError) and not status and not is_unreachable
    if status == 404 or is_missing:
        raise MissingError(f"{where} is missing.", "missing-file") from None
    if isinstance(error, EOFError):
        return Failure("a short reply")
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        raise WriteError(f"No room for a copy of {where}. Point TMPDIR at a larger disk.") from None
    name = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
    if status in (401, 403) or isinstance(error, PermissionError) or "Credentials" in kind:
        raise (ForbiddenError if status == 403 else DataError)(
            f"{where} cannot be read ({name}). Check your credentials and storage_options."
        ) from None
    return Failure(name, _retry_after({key.lower(): value for key, value in headers.items()}))


def changed(where: str) -> DataError:
    return FileChangedError(f"{where} changed while it was read. Open it again.")


def _retry_after(headers: Mapping[str, str]) -> float:
    """Retry-After holds seconds or a date. The Hub says in RateLimit when its count starts anew."""
    stated = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", stated):
        return float(stated)
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(stated):
            return max(0.0, email.utils.mktime_tz(date) - time.time())
    reset = re.search(r"\br=0;\s*t=([0-9]+)", headers.get("ratelimit", ""))
    return float(reset[1]) if reset else 0.0


def _reply(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The status and headers, as aiohttp, requests, httpx or botocore report them."""
    while error is not None:
        response = getattr(error, "response", None)
        if isinstance(response, dict):
            stated = response.get("ResponseMetadata", {})
            status, headers = stated.get("HTTPStatusCode"), stated.get("HTTPHeaders")
        elif response is not None:
            status, headers = getattr(response, "status_code", 0), getattr(response, "headers", {})
        else:
            status = getattr(error, "status", 0) or _google_status(error)
            headers = getattr(error, "headers", {})
        if status:
            return int(status), headers or {}
        error = error.__cause__
    return None, {}


def _google_status(error: BaseException) -> int:
    """gcsfs has a class of its own for most statuses, and tells 403 only in words."""
    if type(error).__name__ == "HttpError" and isinstance(code := getattr(error, "code", 0), int):
        return code
    return 403 if type(error) is OSError and str(error).startswith("Forbidden: ") else 0
