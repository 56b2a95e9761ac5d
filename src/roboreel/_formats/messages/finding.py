"""Which files make up the episodes of a folder."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from roboreel._core.errors import DataError
from roboreel._core.notices import Notices
from roboreel._formats.messages import bags
from roboreel._formats.messages.copies import without_copies
from roboreel._formats.messages.definitions import Definitions
from roboreel._formats.messages.episodes import EpisodeFiles
from roboreel._formats.messages.file_names import (
    Series,
    container_by_name,
    find_series,
    stem,
    without_suffix,
)
from roboreel._formats.messages.leftovers import is_superseded, note_skipped, without_links
from roboreel._formats.messages.mcap.records import MAGIC
from roboreel._formats.messages.sqlite import wal
from roboreel._storage.files import File
from roboreel._storage.folders import Folder, natural_key


def find_episodes(root: Folder, notices: Notices) -> list[EpisodeFiles]:
    """In natural order. `root` may also be one file or one bag."""
    if root.is_file():
        return [EpisodeFiles(stem(root.path), root.path, (_with_log(root, "."),))]
    paths = root.walk()
    present, by_folder = set(paths), defaultdict(list)
    for path in paths:
        if (container := container_by_name(path)) and not is_superseded(path, present):
            by_folder[posixpath.dirname(path), container].append(path)
    episodes = []
    for (folder, container), members in by_folder.items():
        finder, metadata = _Finder(root, folder, notices), posixpath.join(folder, bags.METADATA)
        if container != "bag" and metadata in present and bags.is_bag(bag := root.file(metadata)):
            episodes.append(finder.bag(bag, members))
        else:
            episodes += finder.loose(members)
    if episodes:
        note_skipped(root, paths, notices)
    if (definitions := Definitions.among(root, paths)).files:
        episodes = [replace(episode, definitions=definitions) for episode in episodes]
    episodes.sort(key=lambda episode: natural_key(episode.name))
    return without_copies(without_links(episodes, notices), notices)


def _with_log(root: Folder, path: str) -> File:
    """A recording, with its write-ahead log if it is a database that has one."""
    file = root.file(path)
    log = root.beside(path, wal.SUFFIX) if file.path.lower().endswith(".db3") else None
    return wal.LoggedFile.of(file, log) if log and log.size else file


class _Finder:
    """For one folder below a root."""

    def __init__(self, root: Folder, folder: str, notices: Notices) -> None:
        self._root, self._folder, self._notices = root, folder, notices
        self._name = folder or posixpath.basename(root.path)

    def bag(self, metadata: File, paths: list[str]) -> EpisodeFiles:
        series = find_series(paths)
        if series and series[0].numbers == list(range(len(paths))):
            paths = series[0].paths
        else:
            paths = self._listed(metadata, paths)
        return self._episode(self._name, paths, metadata)

    def loose(self, paths: list[str]) -> Iterator[EpisodeFiles]:
        """Each file is an episode, but for splits: a killed recorder writes no metadata."""
        alone = dict.fromkeys(paths)
        for series in find_series(paths):
            is_all = len(series.paths) == len(paths)
            if self._is_one_episode(series, is_all=is_all):
                name = self._name if is_all else without_suffix(series.paths[0])
                yield self._episode(name, series.paths, missing=series.missing)
                for path in series.paths:
                    del alone[path]
        for path in alone:
            yield self._episode(without_suffix(path), [path])

    def _listed(self, metadata: File, paths: list[str]) -> list[str]:
        places = {stem(path): place for place, path in enumerate(bags.listed_files(metadata))}
        if not (kept := [path for path in paths if stem(path) in places]):
            return paths
        for path in sorted(set(paths) - set(kept)):
            text = f"{metadata.path} does not list {posixpath.basename(path)}, so that is skipped."
            self._notices.add("skipped-file", text, feature=path)
        return sorted(kept, key=lambda path: places[stem(path)])

    def _is_one_ros1_episode(self, series: Series) -> bool:
        """ROS 1 has no folder for a bag, so numbered files are more often episodes."""
        if len(series.paths) == 1 or not (series.is_dated or self._run_on(series)):
            return False
        is_bag = series.is_dated or series.prefix == posixpath.basename(self._name)
        text = (
            "and are read as one episode. If each is one, open a list of the files."
            if is_bag
            else f"but each is read as an episode. If they are one, put them in {series.prefix}/."
        )
        first, last = self._root.locate(series.paths[0]), posixpath.basename(series.paths[-1])
        text = f"{first} to {last} look like a bag's splits, {text}"
        self._notices.add("split-bag", text, feature=series.paths[0])
        return is_bag

    def _run_on(self, series: Series) -> bool:
        files = (file for file in map(self._file, series.paths) if file.size)
        return series.missing is None and bags.run_on(files)

    def _is_one_episode(self, series: Series, *, is_all: bool) -> bool:
        if container_by_name(series.paths[0]) == "bag":
            return self._is_one_ros1_episode(series)
        is_namesake = series.prefix == posixpath.basename(self._folder)
        is_complete = series.numbers == list(range(len(series.numbers)))
        if len(series.paths) == 1:
            return is_namesake and is_complete and is_all and not series.is_dated
        is_bag = series.is_bag or (is_namesake and is_complete)
        is_doubtful = is_namesake
        if not is_bag and self._run_on(series):
            is_doubtful = True
            is_bag = bags.is_from_rosbag2(self._file(series.paths[0]))
        first, last = (posixpath.basename(series.paths[end]) for end in (0, -1))
        start = f"{self._root.locate(self._folder)} has no {bags.METADATA}, but {first} to {last}"
        if is_bag:
            text = "are read as one episode. If each is one, open a list of the files."
        elif is_doubtful:
            text = 'each is read as an episode. If they are one, run "ros2 bag reindex" there.'
        else:
            return False
        text = f"{start} look like a bag's splits{', and' if is_bag else '. Still,'} {text}"
        self._notices.add("split-bag", text, feature=series.paths[0])
        return is_bag

    def _episode(
        self, name: str, paths: list[str], bag: File | None = None, missing: int | None = None
    ) -> EpisodeFiles:
        """A file that cannot be read keeps its episode's number, and fails when it is read."""
        files, fault, empty = [], None, None
        for path in paths:
            try:
                files.append(_with_log(self._root, path))
            except DataError as error:
                files.append(self._file(path))
                fault = fault or error
        if missing is not None:
            fault = DataError(
                f"{files[0].path} is a split of a bag whose split {missing} is missing. Copy it"
                " again.",
                "missing-file",
            )
        if files[1:] and files[-1].size <= len(MAGIC) and not fault:
            empty = files.pop()
        return EpisodeFiles(name, self._root.path, tuple(files), bag, fault, empty)

    def _file(self, path: str) -> File:
        try:
            return _with_log(self._root, path)
        except DataError:
            return File(self._root.locate(path), 0, "unreadable")
