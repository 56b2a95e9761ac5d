"""Where a robot stands still within an episode."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from roboreel._core.arguments import require_number
from roboreel._core.arrays import Array, true_runs
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._source.dimensions import chosen_dimensions
from roboreel._source.episode import Episode

if TYPE_CHECKING:
    from roboreel._source.source import Source

_STILL_SHARE, _MOVED_SHARE = 0.01, 0.25
_STATE = "observation.state"


class Motion:
    """The arguments of `Source.trim_idle`, checked, as a function of an episode."""

    def __init__(
        self,
        source: Source,
        key: str,
        threshold: ArrayLike | None,
        margin: float,
        max_pause: float | None,
        deltas: bool | Iterable[int | str],
    ) -> None:
        self._key, width = key, len(chosen_dimensions(source, key, None))
        listed = (None if deltas else ()) if isinstance(deltas, bool) else deltas
        self._deltas = chosen_dimensions(source, key, listed)
        self._threshold = None if threshold is None else _checked(threshold, width)
        self._margin = _steps("margin", margin, source.fps)
        self._pause = None if max_pause is None else _steps("max_pause", max_pause, source.fps)
        self._watches_state = (
            key == "action"
            and not self._deltas
            and threshold is None
            and _STATE in source.features
            and source.features[_STATE].is_numeric
        )

    def __call__(self, episode: Episode) -> list[range]:
        """The runs of steps to keep. Each has the still step before and after its motion."""
        runs = self._runs(episode)
        if self._watches_state and (moved := _steps_in_motion(episode, runs)):
            self._watches_state = False  # One warning is enough.
            warn(
                f"trim_idle cuts {moved} steps from episode {episode.index} in which the action is"
                f" constant, but {_STATE} moves. If actions are speeds or changes, give deltas=True"
                f" (--deltas action). Otherwise trim by {_STATE}, or give a margin."
            )
        return runs

    def _runs(self, episode: Episode) -> list[range]:
        values = episode[self._key].astype(float).reshape(episode.length, -1)
        if self._deltas:
            values[:, self._deltas] = values[:, self._deltas].cumsum(axis=0)
        reach = _usual_threshold(values) if self._threshold is None else self._threshold
        values /= np.maximum(reach, 1e-30)
        if (start := _rest(values)) == len(values) - 1:
            return []
        stop = len(values) - _rest(values[::-1])
        if stop <= start:  # It drifts by little more than the threshold.
            start, stop = 0, len(values)
        edges = [max(0, start - self._margin)]
        for first, last in self._pauses(values[start:stop]):
            edges += [start + first + 1 + self._margin, start + last - self._margin]
        edges.append(min(len(values), stop + self._margin))
        return list(map(range, edges[::2], edges[1::2]))

    def _pauses(self, values: Array) -> list[tuple[int, int]]:
        """The first and last step of each rest that lasts too long."""
        if self._pause is None or len(values) <= (size := max(1, self._pause) + 2):
            return []
        is_still = (np.ptp(sliding_window_view(values, size, axis=0), axis=2) <= 1).all(axis=1)
        pauses: list[tuple[int, int]] = []
        for run in true_runs(is_still):
            start = max(run.start, pauses[-1][1] + self._margin if pauses else 0)
            own = values[start : run.stop + size - 1]
            if len(own) < size:
                continue
            distances = np.abs(own - np.median(own, axis=0)).max(axis=1)
            first, last = _falling(distances), len(own) - 1 - _falling(distances[::-1])
            if last - first + 1 >= max(size, 2 * self._margin + 3):
                pauses.append((start + first, start + last))
        return pauses


def _steps_in_motion(episode: Episode, kept: list[range]) -> int:
    """The length of the stretches between `kept` in which the state covers much of its range."""
    edges = [0, *(edge for run in kept for edge in (run.start, run.stop)), episode.length]
    cut = [slice(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if b - a > 1]
    if not cut:
        return 0
    state = episode[_STATE].astype(float).reshape(episode.length, -1)
    reach = _usual_threshold(state) * _MOVED_SHARE / _STILL_SHARE
    reach = np.maximum(reach, reach.max() / 20)  # Most dimensions may hold nothing but noise.
    # From end to end, and well beyond one step's change, so that noise does not count.
    reach = np.maximum(reach, 5 * np.median(np.abs(np.diff(state, axis=0)), axis=0))
    return sum(
        part.stop - part.start
        for part in cut
        if (np.abs(state[part.stop - 1] - state[part.start]) > reach).any()
    )


def _rest(values: Array) -> int:
    """The last step of the rest at the start, in values whose threshold is 1.

    It goes back from where they cross the threshold, so that a slow start is not lost.
    """
    distances = np.abs(values - values[0]).max(axis=1)
    if not (is_away := ~(distances <= 1)).any():
        return len(values) - 1
    away = int(is_away.argmax())
    return max(0, away - max(1, _falling(distances[away::-1])))


def _falling(distances: Array) -> int:
    """For how many steps they keep getting smaller."""
    return int(np.append(np.diff(distances) < 0, False).argmin())


def _usual_threshold(values: Array) -> Array:
    """A share of each dimension's range. One that holds only noise goes by the others' ranges."""
    ranges = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values), posinf=0)
    ranked = np.sort(ranges)
    return np.asarray(_STILL_SHARE * np.maximum(ranges, ranked[3 * len(ranked) // 4] / 2))


def _checked(threshold: ArrayLike, width: int) -> Array:
    values = np.asarray(threshold)
    if (
        values.dtype.kind not in "iuf"
        or values.shape not in ((), (width,))
        or not (values >= 0).all()
    ):
        raise UsageError(
            f"threshold must be a number of at least 0, or {width} of them, not {threshold!r:.80}."
        )
    return values.astype(float)


def _steps(option: str, seconds: float, fps: float) -> int:
    if require_number(option, seconds) < 0:
        raise UsageError(f"{option} must be at least 0 seconds, not {seconds!r}.")
    return round(seconds * fps)
