"""The files of a Zarr store: those of a folder, or the members of a zip."""

from __future__ import annotations

import posixpath
import struct
import zipfile
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from roboreel.formats import DataError, File, Folder, digest, limits

GROUP_FILES = (".zgroup", "zarr.json")
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ZIP_DAMAGE = zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error


class FolderFiles:
    """`names` are those that were there on opening."""

    def __init__(self, root: Folder, relative: str) -> None:
        self._root, self._prefix = root, "" if relative == "." else f"{relative}/"
        self.names = {path[len(self._prefix) :] for path in root.walk(relative, hidden=True)}
        marks = (self._prefix + name for name in GROUP_FILES)
        if not self.names and any(map(root.has, marks)):
            raise DataError(
                f"The files of {root.locate(relative)} cannot be listed, as on a web server without"
                " index pages.",
                "missing-file",
                "Download the folder, or serve it as a .zarr.zip.",
            )

    def read(self, name: str) -> bytes:
        file = self._root.file(self._prefix + name)
        limits.enforce(f"The size of {file.path}", file.size, limits.BLOCK_BYTES)
        file.require_content()
        return file.read(0, file.size)

    def read_part(self, name: str, offset: int, size: int) -> bytes:
        """A negative offset counts from the end."""
        file = self._root.file(self._prefix + name)
        return file.read(offset + file.size * (offset < 0), size)

    def version(self, names: Iterable[str]) -> str:
        return digest([self._root.file(self._prefix + name) for name in sorted(names)])


class _Member(NamedTuple):
    header: int
    stored_size: int
    size: int
    method: int
    checksum: int


class ZipFiles:
    """`zipfile` only lists the members: its readers share one position, and so one lock."""

    def __init__(self, file: File) -> None:
        self._file, members = file, _members(file)
        prefix = _store_within(members) or ""
        self._members = {n[len(prefix) :]: m for n, m in members.items() if n.startswith(prefix)}
        self.names = set(self._members)

    def read(self, name: str) -> bytes:
        member, place = self._members[name], f"{self._file.path}:{name}"
        limits.enforce(f"The size of {place}", max(member[1:3]), limits.BLOCK_BYTES)
        if member.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError(f"{place} is neither stored nor deflated. Unzip the file.")
        data = self._file.read(self._start(member), member.stored_size)
        try:
            if member.method == zipfile.ZIP_DEFLATED:
                data = zlib.decompressobj(-15).decompress(data, member.size + 1)
        except zlib.error as error:
            raise DataError(f"{place} is damaged ({error}). Copy it again.", "damaged") from error
        if zlib.crc32(data) != member.checksum or len(data) != member.size:
            raise DataError(f"{place} does not match its checksum. Copy it again.", "checksum")
        return data

    def read_part(self, name: str, offset: int, size: int) -> bytes:
        member = self._members[name]
        offset += member.size * (offset < 0)
        if member.method != zipfile.ZIP_STORED or not 0 <= offset <= member.size - size:
            return self.read(name)[offset : offset + size]
        return self._file.read(self._start(member) + offset, size)

    def version(self, names: Iterable[str]) -> str:
        return self._file.version

    def _start(self, member: _Member) -> int:
        _, name, extra = _LOCAL_HEADER.unpack(self._file.read(member.header, _LOCAL_HEADER.size))
        return int(member.header + _LOCAL_HEADER.size + name + extra)


def is_zipped_store(file: File) -> bool:
    if (path := file.path.lower()).endswith((".zarr.zip", ".zarr")):
        return True
    return path.endswith(".zip") and _store_within(_members(file)) is not None


def _members(file: File) -> dict[str, _Member]:
    """Of two members with one name, the later one counts."""
    file.require_content()
    try:
        with zipfile.ZipFile(file.open()) as archive:
            return {
                m.filename: _Member(
                    m.header_offset, m.compress_size, m.file_size, m.compress_type, m.CRC
                )
                for m in archive.infolist()
                if not m.filename.endswith("/")
            }
    except _ZIP_DAMAGE as error:
        raise DataError(
            f"{file.path} is cut off, or is not a zip ({error}). Copy it again.", "cut-off"
        ) from error


def _store_within(names: Iterable[str]) -> str | None:
    """The prefix of the outermost group, since people also zip the folder itself."""
    marks = [name for name in names if posixpath.basename(name) in GROUP_FILES]
    if not marks:
        return None
    return (mark := min(marks, key=lambda name: name.count("/")))[: mark.rfind("/") + 1]
