"""The public methods by which a source gives views of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core.arguments import require_list, require_mapping
from roboreel._core.errors import UsageError
from roboreel._source.episode import Episode
from roboreel._source.idle import Motion
from roboreel._source.keys import Computed, Projection, checked_renames
from roboreel._source.resampling import Deltas, Resampled
from roboreel._source.selection import Selection
from roboreel._source.splits import Strata, split_positions
from roboreel._source.steps import Cut, as_runs, describe_episodes
from roboreel._source.tasks import Relabelled, Reworded
from roboreel._source.view import View
from roboreel._source.walking import NoEpisodesError, map_episodes

if TYPE_CHECKING:
    from roboreel._source.source import Source


class Curation(ABC):
    """Each method gives a new `Source`, and leaves this one and its files as they are."""

    def filter(self, keep: Callable[[Episode], Any]) -> Source:
        """A view of some of the episodes. They keep their `episode_index`.

        Args:
            keep: Takes an `Episode`, and says whether to keep it.

        Raises:
            UsageError: No episode is kept, or `keep` gives something like an array or a text.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> blue = source.filter(lambda episode: "blue" in episode.tasks[0])
            >>> [episode.index for episode in blue.episodes]
            [2]
        """
        kept = [p for p, is_kept in map_episodes(self._source, keep, _as_flag) if is_kept]
        if not kept:
            raise NoEpisodesError(f"The filter keeps none of {describe_episodes(self._source)}.")
        return self.take(kept)

    def trim(self, span: Callable[[Episode], slice]) -> Source:
        """A view of a part of each episode.

        Args:
            span: Takes an `Episode`, and gives the slice of its steps to keep.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> source.trim(lambda episode: slice(10, -5)).episodes[0].length
            75
        """
        return self._of(Cut(self._source, map_episodes(self._source, span, as_runs), "trim"))

    def trim_idle(
        self,
        key: str = "action",
        *,
        threshold: ArrayLike | None = None,
        margin: float = 0.0,
        max_pause: float | None = None,
        deltas: bool | Iterable[int | str] = False,
    ) -> Source:
        """A view without the steps at each end in which `key` stands still, but for the nearest.

        Args:
            key: The feature to watch.
            threshold: How far a value may stray and still count as still, in its own unit: one
                number, or one for each dimension. By default 1% of its range in the episode.
            margin: Further seconds to keep on both sides of the motion.
            max_pause: Pauses longer than these seconds are cut out too. The pieces become episodes
                of their own, and all episodes are then numbered anew.
            deltas: True, or the dimensions, if values are changes and so are still at zero.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> ramp = source.with_feature("lift", lambda episode: np.arange(90.0).clip(20, 60))
            >>> ramp.trim_idle("lift").episodes[0].length
            41
        """
        motion = Motion(self._source, key, threshold, margin, max_pause, deltas)
        runs = map_episodes(self._source, motion, lambda own, _: own)
        return self._of(Cut(self._source, runs, f"trim_idle of {key}"))

    def resample(self, fps: float, *, deltas: Deltas = ()) -> Source:
        """A view at another rate. It picks the nearest steps, cameras and numbers together.

        Args:
            fps: The new steps a second. Each episode starts with its first step, as before.
            deltas: The features that are changes, and would lose the motion of skipped steps. Each
                is summed up to the next step. Give `["action"]`, or some of its dimensions, as in
                `{"action": range(6)}`.

        Examples:
            >>> roboreel.open("demo/lerobot").resample(10).episodes[0].length
            30
        """
        return self._of(Resampled(self._source, fps, deltas))

    def select(self, keys: Iterable[str]) -> Source:
        """A view of some of the features.

        Args:
            keys: Those to keep. The standard ones, such as `timestamp` and `index`, always stay.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> source.select(["action", "observation.images.front"]).camera_keys
            ['observation.images.front']
        """
        kept = [key for key in require_list("keys", keys) if key != "task"]
        for key in kept:
            self._source.feature(key)
        return self.narrowed(kept)

    def rename(self, keys: Mapping[str, str]) -> Source:
        """A view with features under new keys.

        Args:
            keys: The new key for each old one. Other features keep theirs.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> source.rename({"observation.state": "joints"}).features["joints"].shape
            (3,)
        """
        source = self._source
        renames = checked_renames(source, require_mapping("keys", keys, '{"old": "new"}'))
        return self._of(Projection(source, [*source.features, *source.absent], renames))

    def relabel(self, tasks: Mapping[str, str] | str | Callable[[Episode], Any]) -> Source:
        """A view with other task texts.

        Args:
            tasks: `{old: new}`, one text for all episodes, or a function of an `Episode`. The
                function gives one text, or one for each step.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> source.relabel({"reach for the red ball": "touch red"}).episodes[0].tasks
            ['touch red']
        """
        if isinstance(tasks, Mapping):
            return self._of(Reworded(self._source, tasks))
        label = (lambda _: tasks) if isinstance(tasks, str) else tasks
        return self._of(Relabelled(self._source, label))

    def with_feature(
        self,
        key: str,
        compute: Callable[[Episode], ArrayLike],
        version: str | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Source:
        """A view with a feature that is computed from each episode.

        Args:
            key: The feature's key. It replaces one that has this key.
            compute: Takes an `Episode`, and gives [length, ...]. It runs whenever the column is
                read, on any thread.
            version: Any text, which you must change along with the function. Statistics are cached
                only with one.
            names: The name of each value.

        Examples:
            >>> source = roboreel.open("demo/lerobot")
            >>> lag = source.with_feature("lag", lambda e: e["action"] - e["observation.state"])
            >>> lag.episodes[0]["lag"].shape
            (90, 3)
        """
        listed = None if names is None else require_list("names", names)
        return self._of(Computed(self._source, key, compute, version, listed))

    def split(
        self, fractions: Mapping[str, float], *, seed: int = 0, by: Strata = None
    ) -> dict[str, Source]:
        """Whole episodes, drawn into parts. The pieces of one recorded episode stay together.

        Args:
            fractions: Each part's share of the episodes. They add up to 1.
            seed: It decides the draw.
            by: "task", or a function of an `Episode`. Each task or value is then shared out alike.

        Returns:
            A view for each name in `fractions`, with at least one episode.

        Examples:
            >>> parts = roboreel.open("demo/lerobot").split({"train": 0.75, "val": 0.25})
            >>> len(parts["train"].episodes), len(parts["val"].episodes)
            (3, 1)
        """
        parts = split_positions(self._source, fractions, seed, by)
        return {name: self.take(positions) for name, positions in parts.items()}

    def take(self, positions: Iterable[int]) -> Source:
        """`filter` by position, where none may be left."""
        return self._of(Selection(self._source, positions))

    def narrowed(self, keys: Iterable[str]) -> Source:
        """`select`, where keys may be absent or unknown."""
        return self._of(Projection(self._source, list(keys), {}))

    @property
    def _source(self) -> Source:
        return cast("Source", self)

    @staticmethod
    @abstractmethod
    def _of(view: View) -> Source: ...


def _as_flag(result: Any, episode: Episode) -> bool:
    if isinstance(result, bool | np.bool_):
        return bool(result)
    if isinstance(result, np.ndarray) and result.size != 1:
        raise UsageError(
            f"filter needs True or False, but got {result.size} values. Use .any(), .all() or [-1]."
        )
    if isinstance(result, list | tuple | Iterator):  # Python takes [False] for true.
        raise UsageError(
            f"filter needs True or False, but got a {type(result).__name__}. Use any() or all()."
        )
    if callable(result):
        raise UsageError("filter needs True or False, but got a function. Call it, as in .any().")
    if isinstance(result, str):  # Python takes "false" for true.
        raise UsageError(
            f"filter needs True or False, but got the text {result!r:.40}. Compare it with ==."
        )
    return bool(result)
