"""An episode's scores, and which of them stand out from the rest of the dataset."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Scores:
    """None is what could not be measured. docs/reference/checking.md defines each."""

    episode: int
    score: float = 0.0
    """How far its worst measure stands out. From 1 on it has a hint."""
    idle_share: float | None = None
    jerk_ratio: float | None = None
    largest_jump: float | None = None
    frozen_share: float | None = None
    dark_share: float | None = None
    length_ratio: float | None = None
    lag_seconds: float | None = None
    duplicate_of: int | None = None
    hints: dict[str, str] = field(default_factory=dict)
    """A few words on each measure that stands out, the worst first."""


_COMPARED = ("idle_share", "largest_jump", "frozen_share", "dark_share", "lag_seconds")


def add_hints(episodes: Sequence[Scores], fps: float) -> None:
    usual = {
        name: median([v for each in episodes if (v := getattr(each, name)) is not None] or [0])
        for name in _COMPARED
    }
    for each in episodes:
        excesses = sorted(_excesses(each, usual, fps), reverse=True)
        each.score = round(max([0.0, *(excess for excess, _, _ in excesses)]), 2)
        each.hints = {name: words for excess, name, words in excesses if round(excess, 2) >= 1}


def _excesses(
    scores: Scores, usual: dict[str, float], fps: float
) -> Iterator[tuple[float, str, str]]:
    """Each measure as a multiple of what is allowed, with its name and its hint."""
    for name, allowed, words in (
        ("idle_share", min(0.25, max(0.05, 0.75 * (1 - usual["idle_share"]))), "the robot is idle"),
        ("frozen_share", 0.1, "a camera is frozen"),
        ("dark_share", 0.1, "a camera is dark"),
    ):
        if (share := getattr(scores, name)) is not None:
            yield (share - usual[name]) / allowed, name, f"{words} {share:.0%} of the time"
    if (ratio := scores.jerk_ratio) is not None:
        yield math.log(max(1, ratio), 3), "jerk_ratio", f"{ratio:.1f} times the usual jerk"
    if (jump := scores.largest_jump) is not None:
        allowed = max(0.25, 3 * usual["largest_jump"])
        yield jump / allowed, "largest_jump", f"a jump of {jump:.0%} of the usual range"
    if ratio := scores.length_ratio:
        yield abs(math.log2(ratio)), "length_ratio", f"{ratio:.2g} times the usual length"
    if (lag := scores.lag_seconds) is not None:
        words = f"the state lags by {lag:.2f} s, and usually by {usual['lag_seconds']:.2f} s"
        yield abs(lag - usual["lag_seconds"]) / max(0.1, 2 / fps), "lag_seconds", words
    if scores.duplicate_of is not None:
        yield 3.0, "duplicate_of", f"repeats episode {scores.duplicate_of}"
