"""Which files make up the episodes of a folder."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass

from roboreel._core.errors import DataError
from roboreel._core.notices import warn
from roboreel._storage.documents import read_yaml
from roboreel._storage.files import File, Folder, natural_key

_SUFFIX = re.compile(r"\.mcap(\.zstd?)?$")
_BAG_METADATA = "metadata.yaml"


@dataclass(frozen=True)
class EpisodeFiles:
    """A file, or a rosbag2 folder with its splits."""

    name: str
    root: str
    files: tuple[File, ...]
    bag: File | None = None
    """The metadata of a rosbag2 folder."""

    @property
    def path(self) -> str:
        return (
            posixpath.dirname(self.files[0].path)
            if self.bag or self.files[1:]
            else self.files[0].path
        )

    def require_all_splits(self) -> None:
        if self.bag is None:
            return
        present = {_stem(file.path) for file in self.files}
        for path in _listed(self.bag):
            Folder(self.path).locate(path)
            if _stem(path) not in present:
                raise DataError(
                    f"{self.bag.path} lists {path}, which is missing. Copy it again.",
                    "missing-file",
                )


def is_mcap(path: str) -> bool:
    return _SUFFIX.search(path) is not None


def find_episodes(root: Folder) -> list[EpisodeFiles]:
    """In natural order. `root` may also be one file or one bag."""
    if root.is_file():
        return [EpisodeFiles(_stem(root.path), root.path, (root.file("."),))]
    paths = root.walk()
    present, by_folder = set(paths), defaultdict(list)
    for path in filter(is_mcap, paths):
        # `ros2 bag play` leaves an unpacked copy beside a compressed file.
        if path.endswith(".mcap") or path.rpartition(".")[0] not in present:
            by_folder[posixpath.dirname(path)].append(path)

    episodes = []
    for folder, members in by_folder.items():
        metadata = posixpath.join(folder, _BAG_METADATA)
        bag = root.file(metadata) if metadata in present and _is_bag(root.file(metadata)) else None
        if bag and not _are_numbered(members):
            members = _without_strays(bag, members)
        if not bag and members[1:] and _are_splits(folder, members):
            warn(
                f"{root.locate(folder)} has no {_BAG_METADATA}, but its files are named as a"
                " bag's splits, and are read as one episode. If each is one, open that folder."
            )
        if bag or _are_splits(folder, members):
            name = folder or posixpath.basename(root.path)
            episodes.append(EpisodeFiles(name, root.path, tuple(map(root.file, members)), bag))
        else:
            episodes += [
                EpisodeFiles(_SUFFIX.sub("", path), root.path, (root.file(path),))
                for path in members
            ]
    return sorted(episodes, key=lambda episode: natural_key(episode.name))


def _listed(bag: File) -> list[str]:
    value = read_yaml(bag)
    for key in ("rosbag2_bagfile_information", "relative_file_paths"):
        value = value.get(key) if isinstance(value, dict) else None
    return list(map(str, value)) if isinstance(value, list) else []


def _without_strays(bag: File, paths: list[str]) -> list[str]:
    listed = set(map(_stem, _listed(bag)))
    if not (kept := [path for path in paths if _stem(path) in listed]):
        return paths
    for path in sorted(set(paths) - set(kept)):
        warn(f"{bag.path} does not list {posixpath.basename(path)}, so that is skipped.")
    return kept


def _is_bag(metadata: File) -> bool:
    return b"rosbag2_bagfile_information" in metadata.read(0, min(metadata.size, 4096))


def _are_splits(folder: str, paths: list[str]) -> bool:
    """Whether files are named as rosbag2 names splits. A killed recorder writes no metadata."""
    name = posixpath.basename(folder)
    return bool(name) and _stem(paths[0]) == f"{name}_0" and _are_numbered(paths)


def _are_numbered(paths: list[str]) -> bool:
    name = _stem(paths[0]).removesuffix("_0")
    return list(map(_stem, paths)) == [f"{name}_{number}" for number in range(len(paths))]


def _stem(path: str) -> str:
    return _SUFFIX.sub("", posixpath.basename(path))
