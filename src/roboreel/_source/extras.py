"""What a dataset has beside its steps, for the tools that compare it or carry it over."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from roboreel._core.arrays import Ints
from roboreel._storage.files import File
from roboreel._storage.folders import Folder


class Problem(NamedTuple):
    """Something that `check` reports.

    Attributes:
        code: A stable name for its kind.
        sentence: What was found.
        severity: "warning", or "error", which fails the check.
    """

    code: str
    sentence: str
    severity: str = "warning"


class Examination(NamedTuple):
    """What a format's own check finds in an episode.

    Attributes:
        problems: By feature or stream.
        stamps: By stream, its own times in nanoseconds, where streams have any.
    """

    problems: Mapping[str, list[Problem]] = {}
    stamps: Mapping[str, Ints] = {}


class Extras:
    """None of it, which is what most formats have."""

    folder: Folder | None = None
    """Where it keeps stored statistics and tables of tasks, in LeRobot's meta/."""
    layout_version: str | None = None

    def details(self) -> dict[str, Any]:
        """Entries for a converted dataset's meta/info.json."""
        return {}

    def side_files(self) -> dict[str, File]:
        """The files that the format does not describe, by their path in the dataset."""
        return {}

    def undeclared_columns(self) -> set[str]:
        return set()

    def stored_unit(self, key: str) -> str | None:
        """The unit of a depth camera's stored statistics."""
        return None

    def is_declared_camera(self, key: str) -> bool:
        """Of a feature that is absent."""
        return False

    def is_declared(self, key: str) -> bool:
        """Whether the metadata promises a feature that is absent."""
        return False

    def video_versions(self, episode: int) -> list[str]:
        """Of the files that `Reader.version` does not cover."""
        return []

    def wrong_task(self, episode: int) -> str | None:
        """What is wrong if an episode's rows name another task than its listing."""
        return None

    def layout_problems(self) -> list[tuple[str | None, Problem]]:
        """Those of no one episode, each with its feature."""
        return []

    def charts(self, episodes: Mapping[int, int]) -> list[dict[str, Any]]:
        """Timelines for the report. `episodes` gives the position of each that it shows."""
        return []
