"""What a conversion is asked to do, and which episodes go where."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from roboreel._core.arguments import require_choice
from roboreel._core.arrays import Ints, starts_of
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._core.progress import Progress
from roboreel._formats.lerobot.writing.layout import VERSIONS
from roboreel._formats.spec import Paths, SourceSpec
from roboreel._media.encoder import ENCODERS
from roboreel._media.resize import RESIZE_MODES, ResizeMode
from roboreel._source.concatenation import concatenated, numbered_together
from roboreel._source.edits import Edits, edited_together, parse_edits
from roboreel._source.selection import episode_numbers, exclude, select
from roboreel._source.source import Source
from roboreel._storage.files import is_yaml

Share = float | Sequence[int | str]
"""A split's fraction of the episodes, or their numbers or names."""
_SHARES = "A whole number names an episode; write a share as 0.8."


@dataclass(frozen=True)
class Conversion:
    sources: Paths
    version: str = "v3.0"
    mcap: Any = None
    join: Paths | None = None
    on_mismatch: str = "error"
    episodes: Sequence[int | str] | None = None
    drop: Sequence[int | str] = ()
    splits: Mapping[str, Share] | None = None
    keys: Sequence[str] | None = None
    drop_keys: Sequence[str] = ()
    codec: str | None = None
    crf: int | None = None
    keyframe_interval: int | None = None
    image_size: tuple[int, int] | None = None
    resize: ResizeMode = "stretch"
    edits: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        require_choice("--to", self.version, VERSIONS)
        require_choice("--resize", self.resize, RESIZE_MODES)
        if self.codec is not None:
            require_choice("--codec", self.codec, ENCODERS)

    @property
    def encoding(self) -> dict[str, Any]:
        """The encoder's settings that were asked for."""
        asked = {"codec": self.codec, "crf": self.crf, "keyframe_interval": self.keyframe_interval}
        return {name: value for name, value in asked.items() if value is not None}

    def open(self, progress: Progress) -> dict[str, Source]:
        """The source of each output, by its subfolder: "" unless there are splits."""
        spec = SourceSpec(
            self.sources,
            options=self.mcap,
            join=self.join,
            on_mismatch=self.on_mismatch,
            keep_units=True,
        )
        members = self._configured(progress) or spec.members(progress)
        edits = [*spec.edits, *parse_edits(self.edits, "edit")]
        # Datasets that differ until they are edited can only be numbered together so far.
        whole = numbered_together(members) if edits else concatenated(self._narrowed(members))
        chosen = whole if self.episodes is None else select(whole, self.episodes)
        numbers = chosen.episode_indices.tolist()
        # Splitting first keeps an episode in its split, whichever others are dropped.
        splits = {"": numbers} if self.splits is None else _split(whole, numbers, self.splits)
        outputs = {}
        for name, episodes in splits.items():
            source = with_frames(exclude(select(whole, episodes), self.drop, among=whole))
            if not source.episodes:
                raise UsageError(f"No episode is left for {name or 'the output'}.")
            if edits:
                positions = whole.episode_indices.searchsorted(source.episode_indices)
                source = self._edited(members, positions, edits)
            outputs[name] = source
        return outputs

    def _edited(self, members: Sequence[Source], positions: Ints, edits: Edits) -> Source:
        starts = starts_of(np.array([len(member.episodes) for member in members])).tolist()
        chosen = [
            member.take(positions[(positions >= start) & (positions < stop)] - start)
            for member, (start, stop) in zip(members, pairwise(starts), strict=True)
        ]
        left = [each for each in edited_together(chosen, edits).values() if each.episodes]
        if not left:
            raise UsageError("The edits leave no episode to convert.")
        return concatenated(self._narrowed(left))

    def _configured(self, progress: Progress) -> list[Source]:
        """The directories of a `shape_meta` config, as they are recorded."""
        path = (
            self.sources[0]
            if isinstance(self.sources, list) and len(self.sources) == 1
            else self.sources
        )
        if not is_yaml(path):
            return []
        if self.mcap or self.join or self.on_mismatch == "trim":
            raise UsageError(
                "A shape_meta config names its own data, so it takes no -c, --join or --trim."
            )
        from roboreel._config.opening import open_directories

        return [
            directory.source
            for directory in open_directories(str(path), (), progress, checked=False)
        ]

    def _narrowed(self, members: Sequence[Source]) -> Sequence[Source]:
        if self.keys is None and not self.drop_keys:
            return members
        for key in [*(self.keys or ()), *self.drop_keys]:
            is_gone = key in self.drop_keys and any(key in member.absent for member in members)
            if not is_gone and not any(key in member.features for member in members):
                members[0].feature(key)
        known = [key for member in members for key in member.features]
        kept = {*(known if self.keys is None else self.keys)} - {*self.drop_keys}
        return [member.narrowed([*kept, *member.absent]) for member in members]


def with_frames(source: Source) -> Source:
    source.scan_all()
    if empty := source.episode_indices[source.lengths == 0].tolist():
        warn(f"{source.name}: episodes {empty} have no frames, and are left out.")
    return exclude(source, empty, among=source)


def _split(whole: Source, episodes: list[int], splits: Mapping[str, Share]) -> dict[str, list[int]]:
    """Fractions cut the episodes in order."""
    for name in splits:
        if not name or name.startswith(".") or "/" in name:
            raise UsageError(f"{name!r} cannot name a split's folder.")
    fractions = {name: share for name, share in splits.items() if isinstance(share, float)}
    if not fractions:
        listed = {
            name: episode_numbers(whole, share)
            for name, share in splits.items()
            if not isinstance(share, float)
        }
        counts = Counter(episode for own in listed.values() for episode in own)
        if unknown := counts.keys() - set(episodes):
            raise UsageError(
                f"A split names episode {min(unknown)}, which is not among the chosen ones."
                f" {_SHARES}"
            )
        if twice := [episode for episode, count in counts.items() if count > 1]:
            raise UsageError(f"Episode {twice[0]} is in more than one split. Keep it in one.")
        if left_out := len(episodes) - len(counts):
            warn(f"The splits leave out {left_out} of the {len(episodes)} episodes. {_SHARES}")
        return listed
    if len(fractions) < len(splits) or not math.isclose(sum(fractions.values()), 1):
        raise UsageError(
            "Splits are all lists of episodes, or all fractions that add up to 1; not"
            f" {dict(splits)}."
        )
    ends = np.rint(np.cumsum(list(fractions.values())) * len(episodes)).astype(int).tolist()
    return {
        name: episodes[start:end]
        for name, start, end in zip(fractions, [0, *ends], ends, strict=False)
    }
