"""What the names of recordings say."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_SUFFIX = re.compile(r"\.mcap(\.zstd?)?$", re.IGNORECASE)
_TIME = r"[0-9]{4}(?:_[0-9]{2}){2}-[0-9]{2}(?:_[0-9]{2}){2}"
_COUNTER = r"(?P<number>0|[1-9][0-9]{0,8})"
_NUMBERED = re.compile(rf"(?P<prefix>.+)_{_COUNTER}")
_DATED = re.compile(rf"{_COUNTER}_(?P<prefix>.+)_(?P<time>{_TIME})")


class Series(NamedTuple):
    """Files of one folder that are numbered as rosbag2 numbers splits, or as people do episodes."""

    prefix: str
    numbers: list[int]
    paths: list[str]
    is_dated: bool

    @property
    def is_bag(self) -> bool:
        """Whether only rosbag2 would name files so."""
        return self.is_dated or re.fullmatch(f"rosbag2_{_TIME}", self.prefix) is not None

    @property
    def missing(self) -> int | None:
        """The first number that is left out between others."""
        return next(
            (n for n, found in enumerate(self.numbers, self.numbers[0]) if n != found), None
        )


def is_mcap(path: str) -> bool:
    return _SUFFIX.search(path) is not None


def without_suffix(path: str) -> str:
    return _SUFFIX.sub("", path)


def stem(path: str) -> str:
    return without_suffix(posixpath.basename(path))


def find_series(paths: Sequence[str]) -> list[Series]:
    """Those of `name_0`, `name_1`, ... and of `0_name_<time>`, `1_name_<time>`, ..."""
    found: dict[tuple[str, bool], list[tuple[str, int, str]]] = defaultdict(list)
    for path in paths:
        if match := _DATED.fullmatch(stem(path)) or _NUMBERED.fullmatch(stem(path)):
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
