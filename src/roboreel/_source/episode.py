"""One episode of a source, and the sequence of them all."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import OutOfRangeError, UsageError

if TYPE_CHECKING:
    from roboreel._source.source import Source


class Episode:
    """One episode of a source. `episode[key]` is a whole column, [length, ...].

    Get one from `source.episodes`. A camera's column is all its frames, decoded.

    Examples:
        >>> episode = roboreel.open("demo/lerobot").episodes[1]
        >>> episode.tasks, episode["action"].shape
        (['reach for the green ball'], (90, 3))
    """

    def __init__(self, source: Source, position: int) -> None:
        self.source = source
        self.position = position

    @property
    def index(self) -> int:
        """The `episode_index` of its steps."""
        return int(self.source.episode_indices[self.position])

    @property
    def length(self) -> int:
        """The number of its steps."""
        return self.source.length(self.position)

    @property
    def tasks(self) -> list[str]:
        """Its distinct task texts, in order of appearance."""
        indices = dict.fromkeys(self["task_index"].tolist())
        return list(dict.fromkeys(self.source.tasks[index] for index in indices))

    @property
    def metadata(self) -> dict[str, Any]:
        """Whatever else the files say about it, such as an operator or a success flag."""
        return self.source.reader.metadata(self.position)

    @property
    def stamps(self) -> Ints:
        """Each step's time as int64 nanoseconds: on the recorder's clock, or else `timestamp`."""
        self.source.scan([self.position])
        if (stamps := self.source.reader.stamps(self.position)) is not None:
            return stamps
        return np.asarray(np.rint(self["timestamp"].astype(float) * 1e9), np.int64)

    def keys(self) -> list[str]:
        """What `episode[key]` takes: the source's features, and "task"."""
        return list(dict.fromkeys([*self.source.features, "task"]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, key: str) -> Array:
        source = self.source
        source.scan([self.position])
        if key == "task":
            return np.array([source.tasks[i] for i in self["task_index"].tolist()], dtype=object)
        if source.feature(key).is_camera:
            return source.images(key, self.position)
        return source.read([self.position], [key])[key]

    def __repr__(self) -> str:
        return f"<Episode {self.index} of {self.source.name}: {self.length} frames>"


class Episodes(Sequence[Episode]):
    """A source's episodes by position. Each is made on demand: there may be millions."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __len__(self) -> int:
        return len(self._source.episode_indices)

    @overload
    def __getitem__(self, position: int) -> Episode: ...
    @overload
    def __getitem__(self, position: slice) -> list[Episode]: ...
    def __getitem__(self, position: int | slice) -> Episode | list[Episode]:
        if isinstance(position, slice):
            return [self[i] for i in range(len(self))[position]]
        if not hasattr(position, "__index__"):
            raise UsageError(f"An episode's position is a whole number, not {position!r}.")
        if not -len(self) <= operator.index(position) < len(self):
            raise OutOfRangeError(
                f"{self._source.name} has {len(self)} episodes, so none at position {position}."
            )
        return Episode(self._source, operator.index(position) % len(self))
