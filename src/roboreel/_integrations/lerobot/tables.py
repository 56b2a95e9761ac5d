"""What `meta.info`, `meta.episodes` and `meta.tasks` hold, for scripts of any LeRobot version."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from roboreel._core.errors import OutOfRangeError
from roboreel._core.optional import import_optional

Row = dict[str, Any]


class InfoDict(dict[str, Any]):
    """meta/info.json, as both `info["fps"]` and `info.fps`."""

    _DEFAULTS: ClassVar[Row] = {
        **dict.fromkeys(("robot_type", "storage_format", "tools", "data_path", "video_path")),
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "splits": {},
    }

    def __getattr__(self, name: str) -> Any:
        if name not in self and name not in self._DEFAULTS:
            raise AttributeError(f"meta/info.json has no {name!r}")
        return self[name] if name in self else copy.copy(self._DEFAULTS[name])

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def to_dict(self) -> Row:
        plain = copy.deepcopy(dict(self))
        for feature in plain["features"].values():
            feature["shape"] = list(feature["shape"])
        return plain


class _MissingEpisodeError(OutOfRangeError, KeyError):
    """A v3.0 script expects an IndexError, and a v2.1 script a KeyError."""


class EpisodeTable:
    """`table["length"]` is a column, `table[3]` the row of episode 3, and `table[:2]` columns."""

    def __init__(self, columns: dict[str, list[Any]], *, by_position: bool = False) -> None:
        self._columns, self.column_names = columns, list(columns)
        self.num_rows = len(next(iter(columns.values())))
        numbers = range(self.num_rows) if by_position else columns["episode_index"]
        self._rows = {episode: row for row, episode in enumerate(numbers)}

    def __len__(self) -> int:
        return self.num_rows

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        if isinstance(key, slice):
            return {name: column[key] for name, column in self._columns.items()}
        if np.ndim(key):
            return self.select(key).to_dict()
        row = self.position(key)
        return {name: column[row] for name, column in self._columns.items()}

    def __iter__(self) -> Iterator[Row]:
        return (self[episode] for episode in self._rows)

    def position(self, episode: int) -> int:
        if -len(self) <= episode < 0:
            return len(self) + int(episode)
        if int(episode) not in self._rows:
            raise _MissingEpisodeError(f"There is no episode {episode} among the {len(self)}.")
        return self._rows[int(episode)]

    def keys(self) -> list[int]:
        return list(self._rows)

    def values(self) -> list[Row]:
        return list(self)

    def items(self) -> list[tuple[int, Row]]:
        return list(zip(self._rows, self, strict=True))

    def select(self, indices: Iterable[int]) -> EpisodeTable:
        rows = [self.position(episode) for episode in indices]
        columns = {name: [column[row] for row in rows] for name, column in self._columns.items()}
        return EpisodeTable(columns, by_position=True)

    def select_columns(self, column_names: str | Iterable[str]) -> EpisodeTable:
        names = [column_names] if isinstance(column_names, str) else column_names
        return EpisodeTable({name: self._columns[name] for name in names}, by_position=True)

    def filter(self, function: Callable[[Row], bool], **_: Any) -> EpisodeTable:
        return self.select(episode for episode, row in self.items() if function(row))

    def to_dict(self) -> dict[str, list[Any]]:
        return {name: list(column) for name, column in self._columns.items()}

    def to_list(self) -> list[Row]:
        return list(self)

    def to_pandas(self) -> Any:
        return import_optional("pandas", "to_pandas").DataFrame(self._columns)


def task_table(texts: Mapping[int, str]) -> Any:
    """A pandas table indexed by text, as in LeRobot; without pandas, a dict by `task_index`."""
    texts = dict(sorted(texts.items()))
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        return texts
    from roboreel._integrations.lerobot.task_frame import TaskFrame

    index = pandas.Index(list(texts.values()), name="task")
    return TaskFrame({"task_index": list(texts)}, index=index)


def task_text(tasks: Any, number: int) -> str | None:
    """The text that a table of either kind, which a script may have edited, has for a number."""
    if isinstance(tasks, Mapping):
        return tasks.get(number)
    numbers = tasks["task_index"].to_numpy()
    if 0 <= number < len(numbers) and numbers[number] == number:
        return str(tasks.index[number])
    rows = np.flatnonzero(numbers == number)
    return str(tasks.index[rows[0]]) if len(rows) else None
