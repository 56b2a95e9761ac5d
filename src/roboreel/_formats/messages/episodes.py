"""The files of one episode, and whether they are all there."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from roboreel._core.errors import DataError
from roboreel._formats.messages import bags
from roboreel._formats.messages.containers.channel import FileIndex
from roboreel._formats.messages.definitions import Definitions
from roboreel._formats.messages.file_names import stem
from roboreel._storage.files import File
from roboreel._storage.folders import Folder


@dataclass(frozen=True)
class EpisodeFiles:
    """A file, or a rosbag2 folder with its splits."""

    name: str
    root: str
    files: tuple[File, ...]
    bag: File | None = None
    """The metadata of a rosbag2 folder."""
    fault: DataError | None = None
    """Why it cannot be read, where the folder's listing shows that."""
    empty_split: File | None = None
    """A last split that the recorder opened and never wrote. It is not among `files`."""
    definitions: Definitions = field(default=Definitions())

    @property
    def path(self) -> str:
        first = self.files[0].path
        is_folder = self.bag or self.files[1:] or self.empty_split
        return posixpath.dirname(first) if is_folder else first

    @property
    def names(self) -> tuple[str, ...]:
        """Its name, with and without its extension and its root's name; and last its path."""
        below = self.path.removeprefix(self.root).lstrip("/")
        root = posixpath.basename(self.root)
        others = (below, f"{root}/{self.name}", f"{root}/{below}") if below else (root,)
        return (self.name, *others, self.path)

    @property
    def version(self) -> str:
        """Of all that its messages are read from."""
        versions = [file.version for file in (*self.files, self.bag, self.empty_split) if file]
        return " ".join(filter(None, [*versions, self.definitions.version]))

    def require_whole(self) -> None:
        if self.fault is not None:
            raise DataError(str(self.fault), self.fault.code)
        if self.bag is not None and (missing := self._unmatched()) and not self._is_renamed():
            raise DataError(
                f"{self.bag.path} lists {missing[0]}, which is missing. Copy it again.",
                "missing-file",
            )

    def losses(self, indexes: Sequence[FileIndex]) -> Iterator[tuple[str, str]]:
        """A code and a sentence for each sign that its messages are not those recorded."""
        for index in indexes:
            path, count = index.file.path, index.count
            if index.cut_at is not None:
                yield (
                    "cut-off",
                    (
                        f"{path} is cut off: its whole records end at byte {index.cut_at:,} of"
                        f" {index.file.size:,}. Its {count:,} whole messages are read;"
                        " whatever came later is lost."
                    ),
                )
            elif index.declared_count and index.declared_count != count:
                yield (
                    "message-count",
                    (
                        f"{path} holds {count:,} messages, but its summary counts"
                        f" {index.declared_count:,}. All are read."
                    ),
                )
        if self.empty_split is not None:
            yield "cut-off", f"{self.empty_split.path} is empty, so the episode ends before it."
        if self.bag is not None:
            yield from self._against_metadata(self.bag, sum(index.count for index in indexes))

    def _against_metadata(self, bag: File, count: int) -> Iterator[tuple[str, str]]:
        if self._is_renamed():
            yield (
                "split-bag",
                (
                    f"{bag.path} lists {self._unmatched()[0]}, but the folder has"
                    f" {posixpath.basename(self.files[0].path)}. Its files are taken to be renamed."
                ),
            )
        if (listed := bags.listed_count(bag)) and listed != count:
            yield (
                "message-count",
                (f"{bag.path} counts {listed:,} messages, but the bag holds {count:,}."),
            )

    def _unmatched(self) -> list[str]:
        """The files that the metadata lists and the folder lacks."""
        listed = bags.listed_files(self.bag) if self.bag else []
        for path in listed:
            Folder(self.path).locate(path)
        present = {stem(file.path) for file in (*self.files, self.empty_split) if file}
        return [path for path in listed if stem(path) not in present]

    def _is_renamed(self) -> bool:
        listed = bags.listed_files(self.bag) if self.bag else []
        return len(self._unmatched()) == len(listed) == len(self.files) + bool(self.empty_split)
