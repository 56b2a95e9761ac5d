"""A Zarr folder or zip as a tree."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
from collections.abc import Collection
from typing import Any

from roboreel._formats.arrays.tree import Store, Stored, Tree, join
from roboreel._formats.zarr.arrays import ZarrArray
from roboreel._formats.zarr.files import FolderFiles, ZipFiles
from roboreel._formats.zarr.metadata import parse_metadata
from roboreel.formats import DataError, Folder, Notices, natural_key

_CHUNK = re.compile(r"(.*?)/(c[./])?\d+([./]\d+)*")


class ZarrStore(Store, Tree):
    """It holds nothing open, so it is its own tree."""

    def __init__(self, root: Folder, relative: str, notices: Notices) -> None:
        super().__init__(root, relative)
        is_zip = root.is_file() if relative == "." else relative.lower().endswith(".zip")
        self._files = ZipFiles(root.file(relative)) if is_zip else FolderFiles(root, relative)
        self._notices = notices
        documents = [n for n in self._files.names if n.endswith(("/.zarray", "/zarr.json"))]
        self._documents = {
            posixpath.dirname(name): name
            for name in sorted(documents, key=natural_key)
            if name.endswith(".zarray") or self._document(name).get("node_type") != "group"
        }
        self._arrays: dict[str, Stored] = {}
        self._require_documents()

    def open(self) -> contextlib.AbstractContextManager[Tree]:
        return contextlib.nullcontext(self)

    def version(self) -> str:
        return self._files.version(self._files.names)

    def groups(self, group: str) -> list[str]:
        return list({path.partition("/")[0]: None for path in self.paths(group) if "/" in path})

    def paths(self, group: str) -> list[str]:
        prefix = f"{group}/" if group else ""
        return [path[len(prefix) :] for path in self._documents if path.startswith(prefix)]

    def find(self, path: str) -> Stored | None:
        if path not in self._arrays and path in self._documents:
            name = f"{self.path}/{path}"
            about = parse_metadata(self._document(self._documents[path]), name)
            self._arrays[path] = ZarrArray(name, path, about, self._files, self._notices)
        return self._arrays.get(path)

    def attributes(self, group: str, names: Collection[str] | None = None) -> dict[str, Any]:
        found: Any = {}
        if (name := join(group, ".zattrs")) in self._files.names:
            found = self._document(name)
        elif (name := join(group, "zarr.json")) in self._files.names:
            found = self._document(name).get("attributes")
        items = found.items() if isinstance(found, dict) else ()
        return {name: value for name, value in items if names is None or name in names}

    def _document(self, name: str) -> dict[str, Any]:
        try:
            document = json.loads(self._files.read(name))
            if not isinstance(document, dict):
                raise ValueError(f"found {document!r:.40}")
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{self.path}/{name} should be a JSON object ({error}). Copy it again.",
                "bad-metadata",
            ) from error
        return document

    def _require_documents(self) -> None:
        """A copy that left out hidden files would otherwise just have fewer arrays."""
        samples = {n.rpartition("/")[0]: n for n in self._files.names if n[-1:].isdigit()}
        for name in samples.values():
            parts = name.split("/")
            owners = ("/".join(parts[:count]) for count in range(1, len(parts)))
            if (match := _CHUNK.fullmatch(name)) and not any(o in self._documents for o in owners):
                raise DataError(
                    f"{self.path}/{match[1]} has chunks, but no .zarray or zarr.json. Copy it"
                    " again, with its hidden files.",
                    "missing-file",
                )
