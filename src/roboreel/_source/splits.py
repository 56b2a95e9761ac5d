"""Dealing whole episodes into named parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from roboreel._core.arguments import require_mapping, require_number, require_whole
from roboreel._core.errors import UsageError
from roboreel._source.episode import Episode
from roboreel._source.walking import NoEpisodesError, map_episodes
from roboreel._storage.cache_home import digest

if TYPE_CHECKING:
    from roboreel._source.source import Source

Strata = str | Callable[[Episode], Hashable] | None


def split_positions(
    source: Source, fractions: Mapping[str, float], seed: int, by: Strata
) -> dict[str, list[int]]:
    """Each recording in turn goes to the part that is furthest behind its share.

    They come stratum by stratum, so the shares hold within each stratum and over all of them.
    """
    shares, seed = _shares(fractions), require_whole("seed", seed, 0)
    recordings = _recordings(source)
    if len(recordings) < len(shares):
        raise NoEpisodesError(
            f"{source.name} has {len(recordings)} recorded episodes here, too few for the"
            f" {len(shares)} parts {list(shares)}."
        )
    strata, indices = _strata(source, by), source.episode_indices.tolist()
    recordings.sort(key=lambda own: (strata.get(own[0], -1), digest(seed, indices[own[0]])))
    parts: dict[str, list[list[int]]] = {name: [] for name in shares}
    for count, own in enumerate(recordings, 1):
        parts[max(shares, key=lambda name: shares[name] * count - len(parts[name]))].append(own)
    for part in parts.values():
        if not part:
            part.append(max(parts.values(), key=len).pop())
    return {name: sorted(p for own in part for p in own) for name, part in parts.items()}


def _shares(fractions: Mapping[str, float]) -> dict[str, float]:
    given = require_mapping("fractions", fractions, '{"train": 0.9, "val": 0.1}')
    shares = {name: require_number(f"The fraction of {name}", f) for name, f in given.items()}
    if min(shares.values(), default=0) <= 0 or not math.isclose(sum(shares.values()), 1):
        raise UsageError(f"fractions must be above 0 and add up to 1, not {given}.")
    return shares


def _recordings(source: Source) -> list[list[int]]:
    """The positions of each recorded episode's pieces, which must stay in one part."""
    pieces: dict[object, list[int]] = {}
    for position in range(len(source.lengths)):
        reader, inner = source.origin(position)
        pieces.setdefault((id(reader), inner), []).append(position)
    return list(pieces.values())


def _strata(source: Source, by: Strata) -> dict[int, int]:
    if by is None:
        return {}
    if by != "task" and not callable(by):
        raise UsageError(f'by must be "task" or a function of an episode, not {by!r:.80}.')
    numbers: dict[Hashable, int] = {}

    def number(value: Any, episode: Episode) -> int:
        value = tuple(np.ravel(value).tolist()) if isinstance(value, np.ndarray | list) else value
        if not isinstance(value, Hashable):
            raise UsageError(f"by must give a number or a text, but gave {value!r:.80}.")
        return numbers.setdefault(value, len(numbers))

    return dict(map_episodes(source, by if callable(by) else lambda e: e.tasks, number))
