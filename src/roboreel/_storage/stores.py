"""Where S3, web servers and the Hub differ from any other store."""

from __future__ import annotations

import contextlib
import mmap
import posixpath
import tempfile
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import fsspec.asyn

from roboreel._core import limits
from roboreel._core.errors import DataError, UsageError
from roboreel._storage.failures import ForbiddenError, MissingError
from roboreel._storage.object_store import BLOCK, ObjectStore, Stat

LARGEST_IN_MEMORY = 32 * BLOCK
"""A larger download lies in a nameless file."""


def open_store(url: str, options: Mapping[str, Any] | None) -> ObjectStore:
    kinds = {"s3": S3Store, "s3a": S3Store, "http": WebStore, "https": WebStore, "hf": HubStore}
    return kinds.get(urlsplit(url).scheme, ObjectStore)(url, options)


class S3Store(ObjectStore):
    """The server itself refuses a request for an object that has another version by now.

    s3fs's `open` sends If-Match too, but only with an ETag that it has looked up itself, which
    would cost each worker a second request for every block.
    """

    is_pinned = True

    def _read(self, system: Any, relative: str, stat: Stat, start: int, stop: int) -> bytes:
        bucket, key, _ = system.split_path(self._path(relative))
        asked = {"Range": f"bytes={start}-{stop - 1}", "IfMatch": stat.version, **system.req_kw}
        body = system.call_s3("get_object", Bucket=bucket, Key=key, **asked)["Body"]

        async def receive() -> bytes:
            async with body:
                return bytes(await body.read())

        return bytes(fsspec.asyn.sync(system.loop, receive))


class WebStore(ObjectStore):
    """It may have no index pages, know no ranges, and answer 403 for a file that it lacks."""

    is_web = True

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        super().__init__(url, options)
        self._query = f"?{query}" if (query := urlsplit(url).query) else ""
        self._forbidden: set[str] = set()
        self._has_answered = False
        self.may_send_whole = True

    def stat(self, relative: str) -> Stat | None:
        try:
            stat = super().stat(relative)
        except ForbiddenError:
            self._forbidden.add(relative)
            return None
        self._has_answered |= stat is not None
        return stat

    def links(self, relative: str) -> list[str]:
        """The files that the index pages lead to, if there are any."""
        try:
            waiting = self._links_on(relative)
        except DataError:
            waiting = set()
        if not waiting and self._forbidden and not self._has_answered:
            raise self.missing(min(self._forbidden))
        files = []
        while waiting:  # fsspec's own walk leaves out a folder whose page it fails to fetch.
            if not (path := waiting.pop()).endswith("/"):
                files.append(path)
                continue
            limits.enforce(f"The depth of {self.locate(path)}", path.count("/"), limits.NESTING)
            with contextlib.suppress(MissingError):
                waiting |= self._links_on(path.rstrip("/"))
        return files

    def _links_on(self, folder: str) -> set[str]:
        """Those that lead below it, as relative paths. A folder's ends with a slash."""
        page, prefix = super()._path(quote(folder)) + "/", "" if folder == "." else f"{folder}/"
        links = self._request(
            self.locate(folder), lambda system: system.ls(page + self._query, detail=False)
        )
        names = (link.removeprefix(page) for link in links if link.startswith(page))
        paths = (urlsplit(f"./{name}").path for name in names)
        return {
            prefix + name + "/" * path.endswith("/")
            for path in paths
            if (name := posixpath.normpath(unquote(path))).partition("/")[0] not in (".", "..")
        }

    def missing(self, relative: str) -> DataError:
        if relative not in self._forbidden:
            return super().missing(relative)
        return DataError(
            f"{self.locate(relative)} is missing, or may not be read (HTTP 403). Check the URL,"
            " your credentials and storage_options.",
            "missing-file",
        )

    def _read(
        self, system: Any, relative: str, stat: Stat, start: int, stop: int
    ) -> bytes | mmap.mmap:
        headers = {**self._options.get("headers", {}), **_asking_for(start, stop)}
        with tempfile.SpooledTemporaryFile(LARGEST_IN_MEMORY) as reply:
            system.get_file(self._path(relative), reply, headers=headers)
            if (size := reply.tell()) == stop - start < stat.size:
                self.may_send_whole = False
            reply.seek(0)
            if size <= LARGEST_IN_MEMORY:
                return reply.read()
            return mmap.mmap(reply.fileno(), size, access=mmap.ACCESS_READ)

    def _path(self, relative: str) -> str:
        return super()._path(quote(relative)) + self._query


class HubStore(ObjectStore):
    """Read at the commit that the revision names on opening, so that no file can change.

    The Hub limits the number of requests, so they are large. They bypass its file system, which
    looks up the repository and the folder again for each thread.
    """

    is_pinned = True
    request_size = LARGEST_IN_MEMORY

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        super().__init__(url, options)
        if self._root.startswith("buckets/"):
            raise UsageError(
                f"{self.label} is a bucket, and hf:// reads only repositories. Download it, or"
                " upload it as a dataset."
            )
        self._request(self.label, self._pin)

    def _pin(self, system: Any) -> None:
        from huggingface_hub import HfApi, constants

        place = system.resolve_path(self._root)
        api = HfApi(system.endpoint, system.token)
        commit = api.repo_info(
            place.repo_id, repo_type=place.repo_type, revision=place.revision
        ).sha
        self._repo = place.repo_id, place.repo_type, commit
        self._folder = place.path_in_repo
        prefix = constants.REPO_TYPES_URL_PREFIXES.get(place.repo_type, "")  # Models have none.
        self._root = f"{prefix}{place.repo_id}@{commit}/{self._folder}".rstrip("/")

    def _read(self, system: Any, relative: str, stat: Stat, start: int, stop: int) -> bytes:
        from huggingface_hub import constants, get_session, hf_hub_url
        from huggingface_hub.utils import (  # type: ignore[attr-defined, unused-ignore]
            build_hf_headers,
            hf_raise_for_status,
        )

        repo, kind, commit = self._repo
        name = self._folder if relative == "." else f"{self._folder}/{relative}".lstrip("/")
        reply = get_session().get(
            hf_hub_url(repo, name, repo_type=kind, revision=commit, endpoint=system.endpoint),
            headers=build_hf_headers(token=system.token) | _asking_for(start, stop),
            timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
        )
        hf_raise_for_status(reply)
        return bytes(reply.content)


def _asking_for(start: int, stop: int) -> dict[str, str]:
    """A server that may compress a file would count the range in the compressed bytes."""
    return {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
