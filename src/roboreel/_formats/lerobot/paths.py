"""Which file holds each episode: by the dataset's template, or from the disk where that fails."""

from __future__ import annotations

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._core.notices import Notices
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.info import Info
from roboreel._storage.files import File
from roboreel._storage.folders import Folder

V3_DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
V3_VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
V2_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

_FIELD = re.compile(r"\{(\w+)(?::(0?\d{0,2}d?))?\}")
_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v")

Paths = list[str]
"""The relative path of each episode's file."""


def fill(template: str, **fields: object) -> str:
    """`str.format` without its reach: plain fields only, and unknown ones are left as they are."""

    def replace(match: re.Match[str]) -> str:
        value = fields.get(match[1])
        if isinstance(value, int):
            return format(value, match[2] or "")
        return match[0] if value is None else str(value)

    return _FIELD.sub(replace, template)


class EpisodeFiles:
    """The data files of a dataset, or with `key` the video files of one camera."""

    def __init__(
        self, folder: Folder, info: Info, catalog: Catalog, notices: Notices, key: str | None = None
    ) -> None:
        self._folder, self._info, self._catalog = folder, info, catalog
        self._notices, self._key = notices, key
        self._setting = "data_path" if key is None else "video_path"
        self._prefix = "data" if key is None else f"videos/{key}"
        usual = (V3_DATA, V3_VIDEO) if info.is_v3 else (V2_DATA, V2_VIDEO)
        self._usual = usual[key is not None]
        self._template = str(info.raw.get(self._setting) or self._usual)
        self._seen: dict[str, str] = {}
        """The content version of each file, as it was first seen."""
        self._first_names: dict[tuple[int, str], str] = {}
        """By inode and content version."""
        folder.locate(fill(self._template, video_key=key))

    def file(self, path: str) -> File:
        """A file that has not changed since `layout` was worked out, or it was first asked for."""
        file = self._folder.file(path)
        if self._seen.setdefault(path, file.content_version) != file.content_version:
            raise file.changed()
        if file.inode and file.size:
            first = self._first_names.setdefault((file.inode, file.content_version), path)
            if first != path:
                self._note_link(*sorted([first, path]))
        return file

    def exists(self, path: str) -> bool:
        """Whether a file is there, or was when it was first seen."""
        if path not in self._seen:
            with contextlib.suppress(DataError):  # It recurs for whoever reads the file.
                self.file(path)
        return path in self._seen or self._folder.has(path)

    def any_exist(self) -> bool:
        first = self._by_template(self._template, self._catalog.take(np.arange(1)))[0]
        return (
            self._folder.has(first)
            or bool(self.on_disk)
            or any(map(self._folder.has, set(self.layout)))
        )

    @functools.cached_property
    def on_disk(self) -> list[str]:
        """Every file that could be one of these."""
        top = self._template.split("/")[0]
        tops = {self._prefix.split("/")[0], "data" if "{" in top or top == "." else top}
        found = [path for top in sorted(tops) for path in self._folder.walk(top)]
        if self._key is None:
            return [path for path in found if path.endswith(".parquet")]
        mentions = re.compile(rf"/{re.escape(self._key)}(/|[_-]episode[_-]\d+\.\w+$|\.\w{{3,4}}$)")
        return [path for path in found if path.endswith(_VIDEO_SUFFIXES) and mentions.search(path)]

    @functools.cached_property
    def layout(self) -> Paths:
        stated = self._by_template(self._template, self._catalog)
        if self._template == self._usual and self._worth(stated) == len(stated):
            return stated
        # A template without the file number can name files that exist but are the wrong ones.
        pointed = self._by_numbers(self._pointers(self._catalog)[1:], per_episode=False)
        ignores_pointer = "{file_index" not in self._template and self._info.is_v3
        layouts = [pointed, stated] if ignores_pointer else [stated, pointed]
        layouts.append(self._by_numbers([self._catalog.whole("episode_index")], per_episode=True))
        best = max(layouts, key=self._worth)
        if not self._worth(best):
            return stated
        best = [found or named for found, named in zip(best, stated, strict=True)]
        if best != stated:
            found, named = next(
                pair for pair in zip(best, stated, strict=True) if pair[0] != pair[1]
            )
            self._notices.add(
                "wrong-template",
                f"{self._folder.path}: {self._setting} in meta/info.json gives {named} where the "
                f"file is {found}. Files are matched by the numbers in their names instead.",
                feature=self._key,
            )
        return best

    def _note_link(self, path: str, other: str) -> None:
        """It is no error, since the Hub's cache also links files that merely have equal bytes."""
        self._notices.add(
            "linked-file",
            f"{self._folder.path}: {path} and {other} are links to one file, so their episodes get"
            " the same content. Unless they were recorded alike, restore the file that is missing.",
            feature=self._key,
        )

    def _pointers(self, catalog: Catalog) -> list[Ints]:
        """Each episode's number, chunk and file. The last is -1 where there is none."""
        episodes = catalog.whole("episode_index")
        chunks = catalog.whole(f"{self._prefix}/chunk_index")
        chunks = np.where(chunks < 0, episodes // self._info.chunks_size, chunks)
        return [episodes, chunks, catalog.whole(f"{self._prefix}/file_index")]

    def _by_template(self, template: str, catalog: Catalog) -> Paths:
        episodes, chunks, files = self._pointers(catalog)
        size = self._info.chunks_size
        files = np.where(files < 0, episodes % size, files)
        if "{episode_" not in template:
            episodes = np.zeros_like(episodes)

        @functools.cache
        def path(episode: int, chunk: int, file: int) -> str:
            return fill(
                template,
                video_key=self._key,
                episode_index=episode,
                episode_chunk=episode // size,
                chunk_index=chunk,
                file_index=file,
            )

        return list(map(path, episodes.tolist(), chunks.tolist(), files.tolist()))

    def _by_numbers(self, wanted: Iterable[Ints], *, per_episode: bool) -> Paths:
        """For each episode the one file whose last numbers are the wanted ones, else ""."""
        keys = list(zip(*(column.tolist() for column in wanted), strict=True))
        matches = defaultdict(list)
        for path in self.on_disk:
            stem = path.replace(self._key or "\0", "").rsplit(".", 1)[0]
            numbers = tuple(int(digits) for digits in re.findall(r"[0-9]{1,18}", stem))
            if per_episode == ("episode" in stem) or (per_episode and not self._info.is_v3):
                matches[numbers[-1:] if per_episode else numbers[-2:]].append(path)
        return [matches[key][0] if len(matches[key]) == 1 else "" for key in keys]

    def _worth(self, layout: Paths) -> int:
        """The episodes whose file exists and is not also another's, at the same time in it."""
        exists = {path: bool(path) and self.exists(path) for path in set(layout)}
        starts = self._catalog.column(f"{self._prefix}/from_timestamp")
        starts = np.where(np.isnan(starts), -1.0 - np.arange(len(starts)), starts)
        return len(
            {place for place in zip(layout, starts.tolist(), strict=True) if exists[place[0]]}
        )

    def positions_by_file(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, path in enumerate(self.layout):
            positions[path].append(position)
        return positions
