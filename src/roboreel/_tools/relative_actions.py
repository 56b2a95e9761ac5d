"""LeRobot's relative actions: each step of a chunk, less the state at the chunk's start."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np

from roboreel._core.arrays import Array, starts_of
from roboreel._core.progress import Progress, no_progress
from roboreel._formats.messages.mapping import ACTION, STATE
from roboreel._source.source import Source
from roboreel._statistics.summary import Statistics, Summary
from roboreel._storage.cache_home import digest
from roboreel._storage.records import Record, load_record, save_record

_METHOD = "1"
"""Part of every cache key; raise it when a result could change."""

_BLOCK_VALUES = 1 << 21


@dataclass(frozen=True)
class RelativeActions:
    """How a policy's targets are made from two columns.

    Attributes:
        mask: The dimensions from which the state's dimension in the same place is subtracted.
        steps: The chunk, as rising offsets in frames.
        anchor: The offset of the state that is subtracted.
        scale: With `shift`, a change of frame that both columns go through first.
    """

    mask: tuple[bool, ...]
    steps: tuple[int, ...]
    anchor: int = 0
    action: str = ACTION
    state: str = STATE
    scale: tuple[float, ...] = (1.0,)
    shift: tuple[float, ...] = (0.0,)

    def measure(self, source: Source, progress: Progress = no_progress) -> Statistics:
        """Exact statistics of all chunks that lie whole within an episode, as LeRobot takes them.

        If no episode is that long, they are of the steps of every chunk that are not padding.
        """
        version = source.version(source.scan_all())
        name = digest("relative", source.name, version, astuple(self))
        if version is not None and (record := load_record(name, _METHOD)) is not None:
            return {statistic: values.copy() for statistic, values in record.arrays.items()}
        only_whole = self.has_whole_chunk(source)
        summary, count, done, total = Summary((len(self.mask),)), 0, 0, source.num_frames
        for actions, states in action_state_pairs(source, self.action, self.state):
            for rows in self.targets(actions, states, only_whole=only_whole):
                summary.add(rows)
                count += len(rows)
            progress(done := done + len(actions), total)
        found = summary.result() | {"count": np.array([count])}
        save_record(name, _METHOD, Record([], found))
        return found

    def has_whole_chunk(self, source: Source) -> bool:
        return bool(source.lengths.max() > max(0, self.steps[-1]) - min(0, self.steps[0]))

    def targets(self, actions: Array, states: Array, *, only_whole: bool) -> Iterator[Array]:
        """One episode's, in blocks of rows."""
        steps, length = np.array(self.steps), len(actions)
        scale, shift = np.array(self.scale, np.float32), np.array(self.shift, np.float32)
        actions, states = actions * scale + shift, np.where(self.mask, states * scale + shift, 0)
        block = max(1, _BLOCK_VALUES // (len(steps) * len(self.mask)))
        for first in range(0, length, block):
            starts = np.arange(first, min(length, first + block))
            rows = starts[:, None] + steps
            is_inside = (rows >= 0) & (rows < length)
            if only_whole:
                is_inside &= is_inside.all(axis=1, keepdims=True)
            anchors = states[(starts + self.anchor).clip(0, length - 1)]
            yield (actions[rows.clip(0, length - 1)] - anchors[:, None])[is_inside]


def can_subtract(source: Source, action: str = ACTION, state: str = STATE) -> bool:
    """Whether both are vectors, and the state has a value for each of the action's."""
    pair = [source.features.get(key) for key in (action, state)]
    widths = [each.shape[0] for each in pair if each and each.is_numeric and len(each.shape) == 1]
    return len(widths) == 2 and 0 < widths[0] <= widths[1]


def action_state_pairs(
    source: Source, action: str = ACTION, state: str = STATE
) -> Iterator[tuple[Array, Array]]:
    """Each episode's two columns in float32, both [length, the action's width]."""
    width = source.features[action].shape[0]
    for group in source.read_groups(source.scan_all()):
        columns = source.read(group, [action, state])
        cuts = starts_of(source.lengths[list(group)])[1:-1]
        actions, states = (
            np.split(columns[key].reshape(-1, *source.features[key].shape).astype("f4"), cuts)
            for key in (action, state)
        )
        yield from ((a, s[:, :width]) for a, s in zip(actions, states, strict=True))
