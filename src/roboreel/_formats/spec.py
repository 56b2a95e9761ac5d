"""From the options of a call, a command or a config to a source."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from roboreel._core.arguments import require_choice, require_mapping, require_path
from roboreel._core.errors import DataError, UsageError
from roboreel._core.progress import Progress, no_progress
from roboreel._formats import registry
from roboreel._formats.format import Format, Options, Overview
from roboreel._media.depth import UNITS
from roboreel._source.concatenation import concatenated
from roboreel._source.selection import exclude, select
from roboreel._source.source import Source
from roboreel._storage.files import PathLike, is_url
from roboreel._storage.folders import Folder

if TYPE_CHECKING:
    from roboreel._source.edits import Edits

Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class SourceSpec:
    """The arguments of `roboreel.open`.

    With `keep_units`, datasets that store depth in the same unit give it in that.
    """

    path: Paths
    episodes: Iterable[int | str] | None = None
    exclude_episodes: Iterable[int | str] | None = None
    format: str | None = None
    options: Any = None
    mcap: Any = None
    join: Paths | None = None
    on_mismatch: str = "error"
    depth_unit: str | None = None
    keep_units: bool = False
    storage_options: Mapping[str, Any] | None = None

    def open(self, progress: Progress = no_progress, *, need_rate: bool = True) -> Source:
        members = self.members(progress, need_rate=need_rate)
        source = self.chosen(concatenated(members))
        if any(member.reader.info.needs_scan for member in members):
            source.scan_all()
        return self.edited(source)

    def members(self, progress: Progress = no_progress, *, need_rate: bool = True) -> list[Source]:
        """The sources that `open` concatenates, with no episode scanned yet."""
        found, options = self._found, self._options(progress)
        if len({format.name for format, _ in found}) == 1:
            readers = found[0][0].open([root for _, root in found], options)
        else:
            readers = [
                reader
                for format, root in found
                for reader in format.open([root], self._share(format, options))
            ]
        if not (members := [Source(reader) for reader in readers]):
            format, root = found[0]
            raise DataError(f"{root.path} holds no {format.name} dataset.", "missing-file")
        for member in members if need_rate else ():
            member.reader.info.rate()
        return members

    def chosen(self, whole: Source) -> Source:
        source = whole if self.episodes is None else select(whole, self.episodes)
        if self.exclude_episodes is None:
            return source
        return exclude(source, self.exclude_episodes, among=whole)

    def edited(self, source: Source) -> Source:
        if not (edits := self.edits):
            return source
        from roboreel._source.edits import edited

        return edited(source, edits)

    @property
    def edits(self) -> Edits:
        """Those that the options list."""
        if (listed := self._document.get("edits")) is None:
            return []
        from roboreel._source.edits import parse_edits  # Late, since it needs pydantic.

        return parse_edits(listed, f"{self._file}: edits" if self._file else "edits")

    def takes_topics(self) -> bool:
        """Whether the first path holds recordings, or nothing that any format knows."""
        root = folders_of(self.path, self.storage_options)[0]
        return (self.format or registry.detect(root, "mcap").name) == "mcap"

    def overview(self, progress: Progress = no_progress) -> Overview | None:
        """What the first path holds, if it needs a mapping and has none."""
        format, root = self._found[0]
        if not hasattr(format, "overview"):
            return None
        episodes = None if self.episodes is None else list(self.episodes)
        return format.overview(root, self._options(progress), episodes)

    @functools.cached_property
    def _found(self) -> list[tuple[Format, Folder]]:
        roots = folders_of(self.path, self.storage_options)
        if (name := self.format or self._document.get("format")) is not None:
            return [(registry.named(name), root) for root in roots]
        expected = "mcap" if self.mcap is not None or "mcap" in self._document else None
        return [(registry.detect(root, expected), root) for root in roots]

    @property
    def _given(self) -> Any:
        if self.mcap is not None and self.options is not None:
            raise UsageError("mcap= holds the options of MCAP recordings. Give it or options=.")
        return self.options if self.mcap is None else self.mcap

    @property
    def _file(self) -> str | None:
        return os.fspath(self._given) if isinstance(self._given, str | os.PathLike) else None

    @functools.cached_property
    def _document(self) -> dict[str, Any]:
        """What a file for -c holds: the options, bare or under `options`, `format` and `edits`."""
        from roboreel._storage.documents import read_config

        given = self._given if self._file is None else read_config(self._given)
        if self.mcap is not None and not (isinstance(given, Mapping) and given):
            return {"mcap": given}
        return {} if given is None else require_mapping("options", given, '{"fps": 30}')

    def _options(self, progress: Progress) -> Options:
        require_choice("on_mismatch", self.on_mismatch, ("error", "trim"))
        require_choice("depth_unit", self.depth_unit, (*UNITS, None))
        given = {k: value for k, value in self._document.items() if k not in ("format", "edits")}
        if "options" in given:
            if strays := sorted(map(str, given.keys() - {"options"})):
                raise UsageError(
                    f"{self._file or 'options'}: found {' and '.join(strays)} beside options."
                    " Indent each under it."
                )
            given = require_mapping("options", given["options"] or {}, '{"fps": 30}')
        joined = folders_of(self.join, self.storage_options) if self.join else []
        return Options(
            given, self._file, joined, self.on_mismatch, self.depth_unit, self.keep_units, progress
        )

    def _share(self, format: Format, options: Options) -> Options:
        """In a list of several formats, options are for those that take any."""
        is_meant = format.name == "mcap" if self.mcap is not None else format.name != "lerobot"
        own = options if is_meant else replace(options, given={}, join=())
        return replace(own, keep_units=False)


def folders_of(path: Paths, storage_options: Mapping[str, Any] | None = None) -> list[Folder]:
    paths: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not paths:
        raise UsageError("The list of dataset paths is empty.")
    if storage_options is not None:
        require_mapping("storage_options", storage_options, '{"anon": True}')
    folders = [_folder(each, storage_options) for each in paths]
    for folder in folders:
        if not folder.has("."):
            raise UsageError(f"{folder.path} does not exist. Give the path of a dataset.")
    return folders


def _folder(path: PathLike | Folder, storage_options: Mapping[str, Any] | None) -> Folder:
    if isinstance(path, Folder):
        return path
    if not is_url(path):
        return Folder.at(require_path("A dataset", path))
    from roboreel._storage.remote import RemoteFolder

    return RemoteFolder.open(str(path), storage_options)
