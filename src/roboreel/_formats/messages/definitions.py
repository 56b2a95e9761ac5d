"""The user's `.msg`, `.srv` and `.action` files, for the types that a bag does not define."""

from __future__ import annotations

import copy
import functools
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from roboreel._core.errors import DataError, UsageError
from roboreel._formats.messages.containers.channel import Channel, Schema
from roboreel._formats.messages.encodings.ros_interfaces import SEPARATOR, interface_of
from roboreel._storage.cache_home import digest
from roboreel._storage.files import File
from roboreel._storage.folders import Folder
from roboreel._storage.lru import LRUCache

_SUFFIXES = (".msg", ".srv", ".action")
_FIELD_TYPE = re.compile(r"^[ \t]*((?:\w+/)*[A-Z]\w*)", re.MULTILINE)
_completed: LRUCache[Schema] = LRUCache(256)


@dataclass(frozen=True)
class Definitions:
    files: tuple[File, ...] = ()

    @staticmethod
    def among(root: Folder, paths: Iterable[str]) -> Definitions:
        chosen = (path for path in paths if path.endswith(_SUFFIXES) and root.has(path))
        return Definitions(tuple(map(root.file, chosen)))

    @staticmethod
    def below(folders: Sequence[Folder]) -> Definitions:
        files = list[File]()
        for folder in folders:
            found = Definitions.among(folder, folder.walk()).files
            if not found:
                raise UsageError(
                    f"definitions: {folder.path} has no .msg, .srv or .action files. Give a ROS"
                    " package's folder, or one that holds packages."
                )
            files += found
        return Definitions(tuple(files))

    @functools.cached_property
    def version(self) -> str:
        """Empty without files."""
        return digest([(file.path, file.version) for file in self.files]) if self.files else ""

    def applied_to(self, channel: Channel) -> Channel:
        """The channel with a definition, if it has none and the files have one."""
        schema = channel.schema
        if not self.files or channel.encoding not in ("cdr", "ros1") or schema is None:
            return channel
        if schema.data.strip() or "/" not in schema.name:
            return channel
        defined = copy.copy(channel)
        defined.schema = _completed.get((self.version, schema), lambda: self._complete(schema))
        return defined

    def _complete(self, schema: Schema) -> Schema:
        package, *_, name = schema.name.split("/")
        is_derived = "/srv/" in schema.name or "/action/" in schema.name
        texts = self._collect(package, interface_of(name) if is_derived else name)
        (_, own), *others = texts.items()
        if own is None:
            return schema
        sections = [own, *(f"MSG: {key}\n{text}" for key, text in others if text is not None)]
        text = f"\n{SEPARATOR}\n".join(sections)
        encoding = "ros1msg" if schema.encoding == "ros1msg" else "ros2msg"
        return Schema(schema.name, encoding, text.encode(), origin=digest(text))

    def _collect(self, package: str, name: str) -> dict[str, str | None]:
        """A type's text, and then the texts of all the types that it uses."""
        pending, texts = [(package, name)], dict[str, str | None]()
        while pending:
            package, name = pending.pop()
            if (key := f"{package}/{name}") not in texts:
                text = texts[key] = self._text(package, name)
                for used in _FIELD_TYPE.findall(text or ""):
                    parts = used.split("/")
                    pending.append((parts[0] if parts[1:] else package, parts[-1]))
        return texts

    def _text(self, package: str, name: str) -> str | None:
        """A folder may have another name than its package, but then it replaces no ROS type."""
        from roboreel._formats.messages.encodings.ros_types import is_standard

        named = [f for f in self.files if posixpath.splitext(f.path)[0].endswith(f"/{name}")]
        own = [file for file in named if package in file.path.split("/")[-3:-1]]
        if not own and named and not is_standard(f"{package}/{name}"):
            own = named
        texts = {file.text() if file.size else "": file.path for file in own}
        if len(texts) > 1:
            raise DataError(
                f"{' and '.join(texts.values())} differ, and each could define {package}/{name}."
                f" Keep one, as {package}/msg/{name}.msg.",
                "bad-schema",
            )
        return next(iter(texts), None)
