"""What the names of recordings say."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roboreel._formats.messages.mcap import records as mcap
from roboreel._formats.messages.rosbag1 import records as rosbag1
from roboreel._formats.messages.sqlite import pages as sqlite
from roboreel._storage.files import File

CONTAINERS = ("mcap", "db3", "bag")
"""By their suffixes. Of one recording in two, the earlier is read."""
_MAGICS = dict(zip(CONTAINERS, (mcap.MAGIC, sqlite.MAGIC, rosbag1.MAGIC), strict=True))
_LABELS = dict(zip(CONTAINERS, ("MCAP", "ROS 2 SQLite bag", "ROS 1 bag"), strict=True))
_SUFFIX = re.compile(r"\.(?:(mcap|db3)(?:\.zstd?)?|(bag)(?:\.active)?)$", re.IGNORECASE)
_TIME = r"[0-9]{4}(?:_[0-9]{2}){2}-[0-9]{2}(?:_[0-9]{2}){2}"
_COUNTER = r"(?P<number>0|[1-9][0-9]{0,8})"
_NUMBERED = re.compile(rf"(?P<prefix>.+)_{_COUNTER}")
_DATED = re.compile(rf"{_COUNTER}_(?P<prefix>.+)_(?P<time>{_TIME})")
_ROS1_DATED = re.compile(
    rf"(?P<prefix>(?:.+_)?)(?P<time>[0-9]{{4}}(?:-[0-9]{{2}}){{5}})_{_COUNTER}"
)


class Series(NamedTuple):
    """Files of one folder, numbered as recorders number splits, or as people do episodes."""

    prefix: str
    numbers: list[int]
    paths: list[str]
    is_dated: bool

    @property
    def is_bag(self) -> bool:
        """Whether only a recorder would name files so."""
        return self.is_dated or re.fullmatch(f"rosbag2_{_TIME}", self.prefix) is not None

    @property
    def missing(self) -> int | None:
        """The first number that is left out between others."""
        return next(
            (n for n, found in enumerate(self.numbers, self.numbers[0]) if n != found), None
        )


def container_by_name(path: str) -> str | None:
    return (match[1] or match[2]).lower() if (match := _SUFFIX.search(path)) else None


def container_of(file: File) -> str | None:
    """By its name, or if that does not tell, by its first bytes."""
    if (named := container_by_name(file.path)) is not None:
        return named
    start = file.read(0, min(file.size, max(map(len, _MAGICS.values()))))
    return next((name for name, magic in _MAGICS.items() if start.startswith(magic)), None)


def format_label(files: Iterable[File]) -> str:
    found = {container_of(file) or "mcap" for file in files}
    return " + ".join(label for name, label in _LABELS.items() if name in found) or "MCAP"


def without_suffix(path: str) -> str:
    return _SUFFIX.sub("", path)


def stem(path: str) -> str:
    return without_suffix(posixpath.basename(path))


def find_series(paths: Sequence[str]) -> list[Series]:
    """Those of `name_0`, `name_1`, ..., of `0_name_<time>`, ... and of `name_<time>_0.bag`, ..."""
    found: dict[tuple[str, bool], list[tuple[str, int, str]]] = defaultdict(list)
    for path in paths:
        dated = _ROS1_DATED if container_by_name(path) == "bag" else _DATED
        if match := dated.fullmatch(stem(path)) or _NUMBERED.fullmatch(stem(path)):
            time = match.groupdict().get("time", "")
            found[match["prefix"], bool(time)].append((time, int(match["number"]), path))
    series: list[Series] = []
    for (prefix, is_dated), files in found.items():
        # The times in names are local, and may go back. They only tell several bags apart.
        is_one = len({number for _, number, _ in files}) == len(files)
        files.sort(key=lambda file: file[is_one:])
        for place, (_, number, path) in enumerate(files):
            if not place or number <= series[-1].numbers[-1]:
                series.append(Series(prefix, [], [], is_dated))
            series[-1].numbers.append(number)
            series[-1].paths.append(path)
    return series
