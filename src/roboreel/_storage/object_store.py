"""Requests to an object store, a web server or the Hub, through fsspec.

Nothing that fsspec or a server says is passed on, since it may quote a signed URL or a token.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit, urlunsplit

import fsspec
import fsspec.asyn

from roboreel._core.errors import DataError, UsageError
from roboreel._core.threads import checkpoint
from roboreel._storage.failures import MissingError, changed, passing_failure

T = TypeVar("T")

ATTEMPTS = 5
_FIRST_PAUSE = 0.2
_EXTRAS = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gcs",
    "gcs": "gcs",
    "http": "http",
    "https": "http",
    "hf": "hub",
}
_VALIDATORS = (
    "ETag",
    "generation",
    "blob_id",
    "Content-MD5",
    "Digest",
    "Last-Modified",
    "mtime",
    "created",
)


class Stat(NamedTuple):
    size: int
    version: str


class ObjectStore:
    """Everything below one URL. Thread-safe; it forks and pickles."""

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        parts = urlsplit(url)
        self._scheme, self._options = parts.scheme, dict(options or {})
        self.is_web = parts.scheme in ("http", "https")
        self._query = f"?{parts.query}" if self.is_web and parts.query else ""
        self._url = url.partition("?")[0].rstrip("/")
        self.label = urlunsplit(
            (parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), "", "")
        )
        """The URL without its secrets."""
        self._root: str = self._request(self.label, lambda _: self._connect()[1])
        if parts.scheme == "hf":
            self._root = self._request(self.label, self._pinned)

    def stat(self, relative: str) -> Stat | None:
        """None if there is no such object."""

        def ask(system: Any) -> Stat | None:
            system.invalidate_cache(self._path(relative))
            return _stat(system.info(self._path(relative)))

        try:
            return self._request(self.locate(relative), ask)
        except MissingError:
            return None

    def listing(self) -> dict[str, Stat]:
        """Every object, by relative path. Not for a web server."""

        def ask(system: Any) -> dict[str, Any]:
            system.invalidate_cache()
            return dict(system.find(self._root, detail=True))

        try:
            found = self._request(self.label, ask)
        except MissingError:
            return {}
        return {
            path[len(self._root) + 1 :] or ".": stat
            for path, info in found.items()
            if (stat := _stat(info))
        }

    def links(self, relative: str) -> list[str]:
        """The files that a web server's index pages lead to, if it has any."""
        root = self._root + "/"
        try:
            found = self._request(
                self.locate(relative), lambda system: system.find(self._path(relative) + "/")
            )
        except DataError:
            return []
        return [
            unquote(path.removeprefix(root))
            for path in found
            if path.startswith(root) and not path.endswith("/")
        ]

    def fetch(self, relative: str, stat: Stat, start: int, stop: int) -> bytes:
        """Bytes of exactly this version of an object."""
        path, where = self._path(relative), self.locate(relative)

        def ask(system: Any) -> bytes:
            if self._scheme in ("s3", "s3a"):
                data = fsspec.asyn.sync(system.loop, _from_s3, system, path, stat, start, stop)
            else:
                data = system.cat_file(path, start, stop)
            if self.is_web and len(data) == stat.size:  # The server knows no ranges.
                data = data[start:stop]
            is_pinned = self._scheme in ("s3", "s3a", "hf") or stat.version.startswith("?")
            if not is_pinned and self.stat(relative) != stat:
                raise changed(where)
            if len(data) != stop - start:
                raise EOFError
            return bytes(data)

        return self._request(where, ask)

    def locate(self, relative: str) -> str:
        return self.label if relative == "." else f"{self.label}/{relative}"

    def _path(self, relative: str) -> str:
        return (self._root if relative == "." else f"{self._root}/{relative}") + self._query

    def _connect(self) -> tuple[Any, str]:
        """fsspec keeps one file system for each process and set of options."""
        try:
            system, root = fsspec.core.url_to_fs(self._url, **self._options)
        except (ImportError, ValueError, TypeError) as error:
            remedy = (
                f'Install "roboreel[{_EXTRAS[self._scheme]}]"'
                if self._scheme in _EXTRAS
                else "Use s3://, gs://, https:// or hf://"
            )
            raise UsageError(
                f"{self.label} cannot be opened ({type(error).__name__}). {remedy}, and check"
                " storage_options."
            ) from None
        return system, root.rstrip("/")

    def _pinned(self, system: Any) -> str:
        """The root at the commit that its revision names now, so that no file can change."""
        place = system.resolve_path(self._root)
        commit = system._api.repo_info(
            place.repo_id, repo_type=place.repo_type, revision=place.revision
        ).sha
        return f"{place.repo_type}s/{place.repo_id}@{commit}/{place.path_in_repo}".rstrip("/")

    def _request(self, where: str, ask: Callable[[Any], T]) -> T:
        system, failure = self._connect()[0], ""
        for attempt in range(ATTEMPTS):
            checkpoint()
            time.sleep(_FIRST_PAUSE * (2**attempt - 1))
            try:
                return ask(system)
            except (DataError, UsageError):
                raise
            except Exception as error:  # Each file system has errors of its own; all are named.
                failure = passing_failure(where, error, is_web=self.is_web)
        raise DataError(
            f"{where} could not be read in {ATTEMPTS} attempts ({failure}). Check the connection,"
            " and try again."
        )


async def _from_s3(system: Any, path: str, stat: Stat, start: int, stop: int) -> bytes:
    """The server itself refuses if the object has another version."""
    bucket, key, _ = system.split_path(path)
    client = await system.get_s3(bucket)
    span = f"bytes={start}-{stop - 1}"
    reply = await client.get_object(
        Bucket=bucket, Key=key, Range=span, IfMatch=stat.version, **system.req_kw
    )
    async with reply["Body"]:
        return bytes(await reply["Body"].read())


def _stat(info: Mapping[str, Any]) -> Stat | None:
    """An object that tells no version gets one that starts with "?" and is never met again."""
    if (
        info.get("type") == "directory"
        or info.get("size") is None
        or info.get("mimetype") == "text/html"
    ):
        return None
    version = next(
        (str(info[name]) for name in _VALIDATORS if info.get(name)), f"?{uuid.uuid4().hex}"
    )
    return Stat(int(info["size"]), version)
