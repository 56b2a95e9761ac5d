"""The public methods by which a source gives views of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core.errors import UsageError, require_list, require_mapping
from roboreel._source.episode import Episode
from roboreel._source.idle import Motion
from roboreel._source.keys import Computed, Projection, checked_renames
from roboreel._source.selection import Selection
from roboreel._source.splits import Strata, split_positions
from roboreel._source.steps import Cut, Deltas, Resampled, as_runs, describe_episodes
from roboreel._source.tasks import Relabelled, Reworded
from roboreel._source.view import View
from roboreel._source.walking import NoEpisodesError, map_episodes

if TYPE_CHECKING:
    from roboreel._source.source import Source


class Curation(ABC):
    """Each method gives a new `Source`, and leaves this one and its files as they are."""

    def filter(self, keep: Callable[[Episode], Any]) -> Source:
        """The episodes for which `keep` is true. They keep their `episode_index`."""
        kept = [p for p, is_kept in map_episodes(self._source, keep, _as_flag) if is_kept]
        if not kept:
            raise NoEpisodesError(f"The filter keeps none of {describe_episodes(self._source)}.")
        return self.take(kept)

    def trim(self, span: Callable[[Episode], slice]) -> Source:
        """The slice of each episode's steps that `span` gives, such as `slice(2, None)`."""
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
        """Without the steps at each end in which `key` stands still, but for the nearest one.

        Args:
            key: The feature to watch.
            threshold: How far a value may stray and still count as still, in its own unit: one
                number, or one for each dimension. By default 1% of its range in the episode.
            margin: Further seconds to keep on both sides of the motion.
            max_pause: Pauses longer than these seconds are cut out too. The pieces become
                episodes of their own, and all episodes are then numbered anew.
            deltas: True, or the dimensions, if values are changes and so are still at zero.
        """
        motion = Motion(self._source, key, threshold, margin, max_pause, deltas)
        runs = map_episodes(self._source, motion, lambda own, _: own)
        return self._of(Cut(self._source, runs, f"trim_idle of {key}"))

    def resample(self, fps: float, *, deltas: Deltas = ()) -> Source:
        """At another rate: the first step, then the nearest one, cameras and numbers together.

        Picking steps is wrong for actions that are changes, since the skipped motion is lost. Name
        those in `deltas`, and each is summed up to the next step: `["action"]`, or some of its
        dimensions, as in `{"action": range(6)}`.
        """
        return self._of(Resampled(self._source, fps, deltas))

    def select(self, keys: Iterable[str]) -> Source:
        """Only these features, and the standard ones."""
        kept = [key for key in require_list("keys", keys) if key != "task"]
        for key in kept:
            self._source.feature(key)
        return self.narrowed(kept)

    def rename(self, keys: Mapping[str, str]) -> Source:
        """With features under new keys: `{old: new}`."""
        source = self._source
        renames = checked_renames(source, require_mapping("keys", keys, '{"old": "new"}'))
        return self._of(Projection(source, [*source.features, *source.absent], renames))

    def relabel(self, tasks: Mapping[str, str] | str | Callable[[Episode], Any]) -> Source:
        """With other task texts: `{old: new}`, one text for all, or a function of the episode.

        The function gives one text, or one for each step.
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
        """With a feature that `compute` gives as [length, ...]. It may replace one.

        The function runs whenever the column is read, on any thread. Statistics are cached only
        with a `version`, which you must change along with the function. `names` name the values.
        """
        listed = None if names is None else require_list("names", names)
        return self._of(Computed(self._source, key, compute, version, listed))

    def split(
        self, fractions: Mapping[str, float], *, seed: int = 0, by: Strata = None
    ) -> dict[str, Source]:
        """Whole episodes, drawn into parts such as `{"train": 0.9, "val": 0.1}`.

        With `by="task"`, or a function of the episode, each task or value is shared out alike.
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
