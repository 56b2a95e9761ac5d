"""What a format gives `roboreel.open` and `roboreel inspect`, and what it is given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from roboreel._core.progress import Progress, no_progress
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._source.reader import Reader
from roboreel._storage.files import File
from roboreel._storage.folders import Folder

if TYPE_CHECKING:
    from roboreel._core.settings import Settings

S = TypeVar("S", bound="Settings")


@dataclass(frozen=True, eq=False)
class Options(Mapping[str, Any]):
    """A mapping of the format's own options. Its attributes are those that all formats share.

    Attributes:
        given: The format's own options, as the caller gave them.
        file: The YAML file that the options came from, if any.
        join: Folders that add streams to the episodes of the same name.
        on_mismatch: "trim" asks for the common prefix where rows and frames differ in number.
        depth_unit: "mm" or "m", if the caller chose.
        keep_units: Whether the caller prefers depth as it is stored to a default unit.
        progress: Call it with the work done and its total, if opening takes long.
    """

    given: Mapping[str, Any] = field(default_factory=dict)
    file: str | None = None
    join: Sequence[Folder] = ()
    on_mismatch: str = "error"
    depth_unit: str | None = None
    keep_units: bool = False
    progress: Progress = no_progress

    def parse(self, settings: type[S]) -> S:
        """The options as `settings`, or an error that names the file, the key and the remedy.

        Args:
            settings: A subclass of `Settings` with a field for each option.
        """
        return settings.parse(dict(self), f"{self.file}: options" if self.file else "options")

    def __getitem__(self, key: str) -> Any:
        return self.given[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.given)

    def __len__(self) -> int:
        return len(self.given)


@dataclass
class Overview:
    """What `roboreel inspect` shows of files that need a mapping before they open.

    Attributes:
        title: The first line.
        header: The table's column names.
        rows: The table: one row for each stream or array.
        options: What a file for -c might hold. None if nothing here is usable.
        facts: The same and more, as plain values for --json.
        notes: Lines to print below the table.
        warnings: Sentences about streams that cannot be read.
        comments: Sentences to put above the suggested options.
        numeric: The columns that are set to the right.
    """

    title: str
    header: list[str]
    rows: list[Sequence[Any]]
    options: dict[str, Any] | None
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)


class Format(Protocol):
    """Recognises a kind of dataset and opens it. `overview` is optional.

    Attributes:
        name: What `format=` calls it.
    """

    name: str

    def detect(self, root: Folder) -> bool:
        """Whether a dataset is in this format. It is asked of every path that is opened.

        Args:
            root: A folder, or one file.
        """

    def open(self, roots: list[Folder], options: Options) -> Sequence[Reader]:
        """Readers whose episodes follow one another, usually one for each root.

        Args:
            roots: The folders or files that the caller named.
            options: The format's own options, and those that all formats share.
        """

    def overview(
        self, root: Folder, options: Options, episodes: Sequence[int | str] | None
    ) -> Overview | None:
        """What `roboreel inspect` shows of files that need options before they open.

        Args:
            root: A folder, or one file.
            options: Those that were given so far.
            episodes: The numbers or names of those that were chosen, or None for all.

        Returns:
            None if `open` would work with these options, be it without a rate.
        """
        return None


def find_files(root: Folder, *suffixes: str) -> list[File]:
    """The files of some kinds, in natural order.

    Whatever lies within a LeRobot dataset belongs to that, and is not found.

    Args:
        root: A folder to search at every depth, or one file.
        *suffixes: In lower case, such as ".npz". Names match in any case.
    """
    if root.is_file():
        return [root.file(".")] if root.path.lower().endswith(suffixes) else []
    paths = [] if root.has(INFO_PATH) else root.walk()
    return [root.file(path) for path in paths if path.lower().endswith(suffixes)]
