"""A reader that takes its data from other sources."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from roboreel._core.arrays import Columns, Ints
from roboreel._core.clip import Clip, FrameSpec
from roboreel._source.reader import READ_GROUP_BYTES, DatasetInfo, Reader

if TYPE_CHECKING:
    from roboreel._source.source import Source


class View(Reader):
    """Each of its episodes is one episode of a source, whose clips it hands on as they are."""

    @abstractmethod
    def find(self, episode: int) -> tuple[Source, int]:
        """The source that has an episode, and its position there."""

    @abstractmethod
    def edits(self) -> list[object]:
        """What was done to the steps and values, as plain values without paths.

        Empty for whatever `roboreel.open` gives without edits.
        """

    def frames(self, episode: int, key: str) -> tuple[Clip, range | Ints]:
        source, inner = self.find(episode)
        return source.clip_frames(self._inner_key(key), inner)

    def frame_spec(self, episode: int, key: str) -> FrameSpec:
        source, inner = self.find(episode)
        found = source.frame_spec(self._inner_key(key), inner)
        self.info.features[key] = source.features[self._inner_key(key)]
        return found

    def decode_cost(self, episode: int, key: str) -> float:
        source, inner = self.find(episode)
        return source.decode_cost(self._inner_key(key), inner)

    def metadata(self, episode: int) -> dict[str, Any]:
        source, inner = self.find(episode)
        return source.reader.metadata(inner)

    def stamps(self, episode: int) -> Ints | None:
        source, inner = self.find(episode)
        return source.reader.stamps(inner)

    def names(self, episode: int) -> Sequence[str]:
        source, inner = self.find(episode)
        return source.reader.names(inner)

    def label(self, episode: int) -> str:
        source, inner = self.find(episode)
        return source.label(inner)

    def _inner_key(self, key: str) -> str:
        return key


class Derived(View):
    """A view of one source, which it passes through until a subclass changes something."""

    def __init__(self, base: Source) -> None:
        self.base, own = base, base.reader.info
        self.info = DatasetInfo(
            own.name,
            own.fps,
            own.features,
            own.lengths,
            own.tasks,
            episode_indices=own.episode_indices,
            usual_fps=own.usual_fps,
            roots=own.roots,
            notices=own.notices,
        )
        # Shared, since reading may correct them.
        self.info.features, self.info.absent = own.features, own.absent
        self.info.lengths = own.lengths

    def find(self, episode: int) -> tuple[Source, int]:
        return self.base, episode

    def edits(self) -> list[object]:
        return self.base.edits()

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        return self.base.read(self._inner(episodes), keys)

    def scan(self, episodes: Sequence[int]) -> None:
        self.base.scan(self._inner(episodes))

    def version(self, episodes: Sequence[int]) -> str | None:
        return self.base.version(self._inner(episodes))

    def read_groups(
        self, episodes: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        return cut_like(episodes, self.base.read_groups(self._inner(episodes), size))

    def subtasks(self) -> dict[int, str]:
        return self.base.subtasks

    def _inner(self, episodes: Sequence[int]) -> Sequence[int]:
        return episodes


def cut_like(positions: Sequence[int], parts: Iterable[Sequence[int]]) -> list[Sequence[int]]:
    """`positions` in runs as long as those of `parts`."""
    runs, start = [], 0
    for part in parts:
        runs.append(positions[start : start + len(part)])
        start += len(part)
    return runs
