"""What a failed request means. Of its error only the status or the type is ever shown."""

from __future__ import annotations

from roboreel._core.errors import DataError
from roboreel._storage.files import FileChangedError


def passing_failure(where: str, error: Exception, *, is_web: bool) -> str:
    """A name for a failure that another attempt may not meet. Any other is raised."""
    status, kind = _status(error), type(error).__name__
    if status == 412 or kind == "FileExpired":
        raise changed(where) from None
    is_unreachable = is_web and error.__cause__  # fsspec calls that a missing file too.
    is_missing = isinstance(error, FileNotFoundError) and not status and not is_unreachable
    if status == 404 or is_missing:
        raise MissingError(f"{where} is missing.", "missing-file") from None
    if isinstance(error, EOFError):
        return "a short reply"
    failure = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
    if status in (401, 403) or isinstance(error, PermissionError) or "Credentials" in kind:
        raise DataError(
            f"{where} cannot be read ({failure}). Check your credentials and storage_options."
        ) from None
    return failure


class MissingError(DataError):
    pass


def changed(where: str) -> DataError:
    return FileChangedError(f"{where} changed while it was read. Open it again.")


def _status(error: BaseException | None) -> int | None:
    while error is not None:
        response = getattr(error, "response", None)
        of_boto = (
            response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            if isinstance(response, dict)
            else None
        )
        if (
            status := getattr(error, "status", None)
            or getattr(response, "status_code", None)
            or of_boto
        ):
            return int(status)
        error = error.__cause__
    return None
