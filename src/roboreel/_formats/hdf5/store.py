"""An HDF5 file as a tree. Links are resolved here, so that none leads to another file unasked."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from roboreel._formats.arrays.tree import Store, Stored, Tree, join, plain
from roboreel._formats.hdf5.arrays import Hdf5Array
from roboreel._formats.hdf5.library import h5py, opened, reading
from roboreel.formats import DataError, File, Folder, Notices, limits

_MOST_OBJECTS = 1_000_000
"""Below one episode's group."""


class UnfollowedLinkError(DataError):
    pass


class Hdf5Store(Store):
    def __init__(self, root: Folder, file: File, follow_links: bool, notices: Notices) -> None:
        super().__init__(root, file.path[len(root.path) + 1 :] or ".")
        self.file, self.follow_links, self.notices = file, follow_links, notices

    @contextlib.contextmanager
    def open(self) -> Iterator[Tree]:
        with contextlib.ExitStack() as files:
            yield _Hdf5Tree(self, files)

    def version(self) -> str | None:
        return None if self.follow_links else self.file.version


class _Node(NamedTuple):
    """A group or an array: its file, its path there through no link, and h5py's identifier."""

    file: File
    path: str
    id: Any

    @property
    def is_group(self) -> bool:
        return not isinstance(self.id, h5py.h5d.DatasetID | h5py.h5t.TypeID)


class _Hdf5Tree(Tree):
    def __init__(self, store: Hdf5Store, files: contextlib.ExitStack) -> None:
        self._store, self._files = store, files
        self._roots: dict[str, _Node] = {}
        self._groups = {"": self._root(store.file)}

    def groups(self, group: str) -> list[str]:
        with reading(self._store.path):
            children = {name: self._node(join(group, name)) for name in self._names(group)}
        return [name for name, node in children.items() if node and node.is_group]

    def paths(self, group: str) -> list[str]:
        found: list[str] = []
        with reading(self._store.path):
            for count, (path, is_array) in enumerate(self._walk(group, ())):
                limits.enforce(f"The object count of {self._store.path}", count, _MOST_OBJECTS)
                found += [path[len(group) :].lstrip("/")] * is_array
        return found

    def find(self, path: str) -> Stored | None:
        with reading(f"{self._store.path}:{path}"):
            node = self._node(path)
            is_array = node and isinstance(node.id, h5py.h5d.DatasetID)
            return Hdf5Array(*node) if node and is_array and node.id.shape is not None else None

    def attributes(self, group: str, names: Collection[str] | None = None) -> dict[str, Any]:
        with reading(f"{self._store.path}:{group}"):
            if (node := self._node(group)) is None:
                return {}
            stored: list[bytes] = []
            h5py.h5a.iterate(node.id, stored.append)
            wanted = [name for name in map(_text, stored) if names is None or name in names]
            values = h5py.Group(node.id).attrs if wanted and node.is_group else {}
            return {name: plain(values[_bytes(name)]) for name in wanted if node.is_group}

    def _walk(self, group: str, above: tuple[Any, ...]) -> Iterator[tuple[str, bool]]:
        limits.enforce(f"The depth of groups in {self._store.path}", len(above), limits.NESTING)
        if (own := self._node(group)) is None or own.id in above:
            return
        for path in (join(group, name) for name in self._names(group)):
            try:
                node = self._node(path)
            except UnfollowedLinkError as error:
                self._store.notices.add("skipped-file", f"{error} It is left out.", feature=path)
                continue
            if node:
                yield path, not node.is_group
                yield from self._walk(path, (*above, own.id)) if node.is_group else ()

    def _names(self, group: str) -> list[str]:
        names: list[bytes] = []
        if (node := self._node(group)) and node.is_group:
            node.id.links.iterate(names.append)
        return list(map(_text, names))

    def _node(self, path: str) -> _Node | None:
        if (node := self._groups.get(path)) is None:
            above, _, name = path.rpartition("/")
            node = self._child(self._node(above), name, 0)
            if node and node.is_group:
                self._groups[path] = node
        return node

    def _child(self, parent: _Node | None, name: str, hops: int) -> _Node | None:
        if parent is None or name in ("", "."):
            return parent
        if not parent.is_group or not (links := parent.id.links).exists(raw := _bytes(name)):
            return None
        path, kind = join(parent.path, name), links.get_info(raw).type
        if kind == h5py.h5l.TYPE_HARD:
            return _Node(parent.file, path, h5py.h5o.open(parent.id, raw))
        limits.enforce(f"The chain of links at {parent.file.path}:{path}", hops, 4)
        target = links.get_val(raw)
        node: _Node | None
        if kind == h5py.h5l.TYPE_SOFT:
            node = self._root(parent.file) if target.startswith(b"/") else parent
        else:
            node, target = self._linked(parent.file, path, os.fsdecode(target[0])), target[1]
        for part in _text(target).split("/"):
            node = self._child(node, part, hops + 1)
        return node

    def _linked(self, file: File, path: str, other: str) -> _Node:
        link = f"{file.path}:{path} is a link to another file, {other!r}."
        if not self._store.follow_links:
            raise UnfollowedLinkError(
                f"{link} If you trust it, give the option follow_links.", "path-escapes"
            )
        if os.path.isabs(file.path):
            return self._root(File.at(os.path.join(os.path.dirname(file.path), other)))
        root = self._store.root
        relative = posixpath.dirname(file.path[len(root.path) + 1 :])
        return self._root(root.file(posixpath.join(relative, other)))

    def _root(self, file: File) -> _Node:
        if file.path not in self._roots:
            handle = self._files.enter_context(opened(file))
            with reading(file.path):
                self._roots[file.path] = _Node(file, "", h5py.h5g.open(handle, b"/"))
        return self._roots[file.path]


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
