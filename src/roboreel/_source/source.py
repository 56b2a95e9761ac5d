"""The one interface through which every format is read."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import DataError, OutOfRangeError, UsageError, suggest
from roboreel._core.feature import Feature
from roboreel._core.notices import Notices

READ_GROUP_BYTES = 8 << 20


class Source(ABC):
    """Episodes of equally spaced steps, read in place. Thread-safe, and it pickles.

    Attributes:
        fps: Steps a second.
        features: What each step holds, by key.
        tasks: The text of each `task_index`.

    `episodes`, `num_frames` and `subtasks` are public too. The rest is the contract between formats
    and the layers above, where an episode is named by its position in this source.
    """

    fps: float
    features: dict[str, Feature]
    tasks: dict[int, str]

    name: str
    roots: list[str]
    """The folders that its clips belong to."""
    episode_indices: Ints
    absent: dict[str, str]
    """Features that the dataset declares but cannot deliver, each with the reason."""
    notices: Notices

    @property
    def episodes(self) -> Episodes:
        return Episodes(self)

    @property
    def num_frames(self) -> int:
        return int(self.lengths.sum())

    @property
    def camera_keys(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.is_camera]

    @property
    def subtasks(self) -> dict[int, str]:
        """The text of each `subtask_index`. Empty where the dataset has no such table."""
        return {}

    @property
    @abstractmethod
    def lengths(self) -> Ints:
        """Steps in each episode: as declared at first, as found once it is scanned."""

    @abstractmethod
    def scan(self, positions: Sequence[int]) -> None:
        """Confirm these episodes against the data. May correct lengths, features and tasks."""

    @abstractmethod
    def read(self, positions: Sequence[int], keys: Sequence[str]) -> Columns:
        """Columns other than cameras, the episodes one after another. The caller owns them."""

    @abstractmethod
    def clip_frames(self, key: str, position: int) -> ClipFrames:
        """A camera's images for one episode."""

    @abstractmethod
    def images(self, key: str, position: int) -> Array:
        """Those frames decoded: [length, channels, height, width]."""

    @abstractmethod
    def frame_spec(self, key: str, position: int) -> FrameSpec:
        """What a camera's images really are in one episode. May correct `features`."""

    @abstractmethod
    def version(self, positions: Sequence[int]) -> str:
        """Changes whenever the columns of these episodes may have."""

    def read_groups(
        self, positions: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        """`positions` in runs that are cheap to read together, of about `size` bytes.

        Episodes that cannot be read apart stay together, up to a modest size.
        """
        return [[position] for position in positions]

    def decode_cost(self, key: str, position: int) -> float:
        """About how many of a camera's images must be decoded to get one at random."""
        origin, inner = self.origin(position)
        return (
            self.clip_frames(key, position).clip.cost()
            if origin is self
            else origin.decode_cost(key, inner)
        )

    def length(self, position: int) -> int:
        """One of `lengths`, which a view of other sources would have to gather whole."""
        origin, inner = self.origin(position)
        return int(origin.lengths[inner])

    def origin(self, position: int) -> tuple[Source, int]:
        """The format's own source behind an episode, and its position there."""
        return self, position

    def label(self, position: int) -> str:
        """An episode as messages name it."""
        return f"episode {self.episode_indices[position]}"

    def feature(self, key: str) -> Feature:
        """The feature that a user asked for by name."""
        if key in self.features:
            return self.features[key]
        if key in self.absent:
            raise DataError(f"{self.name}: {self.absent[key]}", "absent-feature")
        raise UsageError(f"{self.name} has no feature {key!r}. {suggest(str(key), self.features)}")

    def scan_all(self) -> range:
        """Scan every episode, and return their positions."""
        positions = range(len(self.episode_indices))
        self.scan(positions)
        return positions

    def __repr__(self) -> str:
        return (
            f"<Source {self.name}: {len(self.episodes)} episodes, "
            f"{self.num_frames} frames at {self.fps:g} fps>"
        )


class Episode:
    """One episode of a source. `episode[key]` is a whole column, [length, ...]."""

    def __init__(self, source: Source, position: int) -> None:
        self.source = source
        self.position = position

    @property
    def index(self) -> int:
        """The `episode_index` of its steps."""
        return int(self.source.episode_indices[self.position])

    @property
    def length(self) -> int:
        return self.source.length(self.position)

    @property
    def tasks(self) -> list[str]:
        """Its distinct task texts, in order of appearance."""
        return list(dict.fromkeys(self["task"]))

    def keys(self) -> list[str]:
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
