"""Requests to whatever fsspec can read. `stores.py` has what S3, the web and the Hub add.

Nothing that fsspec or a server says is passed on, since it may quote a signed URL or a token.
"""

from __future__ import annotations

import mmap
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit, urlunsplit

import fsspec

from roboreel._core.errors import DataError, UsageError
from roboreel._storage.failures import MissingError, changed
from roboreel._storage.retries import retrying

T = TypeVar("T")

BLOCK = 1 << 18
"""Neighbouring packets share a request, and one sample fetches little more than it needs."""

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


class Download(NamedTuple):
    """The bytes of an object from `start` on."""

    start: int
    data: bytes | mmap.mmap


class ObjectStore:
    """Everything below one URL. Thread-safe; it forks and pickles."""

    is_web = False
    is_pinned = False
    """Whether a request can only be answered from the version that it means."""
    request_size = BLOCK
    """A whole number of blocks."""
    may_send_whole = False
    """Whether a request for a range may bring the whole object."""

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        self._scheme, self._options = parts.scheme, dict(options or {})
        self._url, self._server = url.partition("?")[0].rstrip("/"), f"{parts.scheme}://{host}"
        self.label = urlunsplit((parts.scheme, host, parts.path.rstrip("/"), "", ""))
        """The URL without its secrets."""
        self._root = self._connect()[1]

    def extended(self, suffix: str) -> tuple[str, Mapping[str, Any]]:
        """The URL with a suffix on its last name, and the options to open it with."""
        return self._url + suffix, self._options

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

    def fetch(self, relative: str, stat: Stat, start: int, stop: int) -> Download:
        """A range of exactly this version of an object, or else all of it."""
        where = self.locate(relative)

        def ask(system: Any) -> Download:
            data = self._read(system, relative, stat, start, stop)
            is_checked = not self.is_pinned and not stat.version.startswith("?")
            if is_checked and self.stat(relative) != stat:
                raise changed(where)
            if len(data) not in (stop - start, stat.size):
                raise EOFError
            return Download(0 if len(data) == stat.size else start, data)

        return self._request(where, ask)

    def locate(self, relative: str) -> str:
        return self.label if relative == "." else f"{self.label}/{relative}"

    def missing(self, relative: str) -> DataError:
        return DataError(f"{self.locate(relative)} is missing. Upload it again.", "missing-file")

    def _read(
        self, system: Any, relative: str, stat: Stat, start: int, stop: int
    ) -> bytes | mmap.mmap:
        return bytes(system.cat_file(self._path(relative), start, stop))

    def _path(self, relative: str) -> str:
        return self._root if relative == "." else f"{self._root}/{relative}"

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

    def _request(self, where: str, ask: Callable[[Any], T]) -> T:
        system = self._connect()[0]
        return retrying(lambda: ask(system), where, server=self._server, is_web=self.is_web)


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
