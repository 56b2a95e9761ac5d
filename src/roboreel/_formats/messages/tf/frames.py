"""A recording's /tf and /tf_static, read once, as the tree that holds in an episode."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND, Clock, stamps_of
from roboreel._formats.messages.cuts.resets import restamped
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.jumps import clock_jump, steps_back
from roboreel._formats.messages.recording import NoSuchStreamError
from roboreel._formats.messages.selectors import Numbers
from roboreel._formats.messages.tf.edges import Edge, frame_name, read_edges
from roboreel._formats.messages.tf.tree import Tree
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.topic import Topic


class Frames:
    def __init__(self, name: str, find: Callable[[str], Topic], clock: Clock = "header") -> None:
        self.clock, self.faults = clock, dict[str, str]()
        self._moving, self._static = dict[str, Edge](), dict[str, Edge]()
        self.topic: Topic | None = None
        with contextlib.suppress(NoSuchStreamError):
            static = find(f"{name}_static")
            for child, edge in read_edges(static).items():
                edge = dataclasses.replace(edge, stamps=static.log_times[edge.messages])
                self._static[child] = edge.only(np.argsort(edge.stamps, kind="stable"))
        try:
            self.topic = find(name)
        except NoSuchStreamError:
            if not self._static:
                raise
            return
        for child, edge in read_edges(self.topic).items():
            self._moving[child] = self._on_clock(self.topic, edge).in_time_order()

    def tree(self, span: Span, from_log: Callable[[Ints], Ints] = lambda times: times) -> Tree:
        """A static transform that is sent again after the episode does not change it."""
        edges = {}
        for child, edge in self._static.items():
            last = len(edge.stamps)
            if last > 1 and not span.is_whole:
                last = max(1, int((from_log(edge.stamps) < span.end).sum()))
            edges[child] = edge.only(slice(last - 1, last), is_static=True)
        for child, edge in self._moving.items():
            first, stop = edge.stamps.searchsorted(span.run)
            if first < stop:
                edges[child] = edge.only(slice(first, stop))
        return Tree(edges)

    def both_clocks(self) -> tuple[Ints, Ints]:
        """The log times and the stamps of the densest edge."""
        if self.topic is None or not self._moving:
            raise DataError("it has only static transforms, which cannot set the steps.", "rate")
        edge = max(self._moving.values(), key=lambda edge: len(edge.stamps))
        return self.topic.log_times[edge.messages], edge.stamps

    def _on_clock(self, topic: Topic, edge: Edge) -> Edge:
        if self.clock == "header":
            stamps = restamped(topic, edge.messages, edge.stamps)
        else:
            stamps = stamps_of(topic, self.clock)[edge.messages]
        if (places := steps_back(stamps)).size:
            before, after = stamps[places[0] - 1 : places[0] + 1] / SECOND
            self.faults[edge.child] = (
                f"the stamps of the frame {edge.child} go back from {before:,.3f} to {after:,.3f} s"
                f" at {topic.label(int(edge.messages[places[0]]))}."
            )
        return dataclasses.replace(edge, stamps=stamps)


class Chain:
    """One frame's pose in another, during an episode.

    Attributes:
        timelines: Those of its moving edges, the densest first. Their items are messages.
    """

    def __init__(
        self, frames: Frames, numbers: Numbers, span: Span, from_log: Callable[[Ints], Ints]
    ) -> None:
        self._tree, self._offset = frames.tree(span, from_log), round(numbers.offset * SECOND)
        self._frames = frame_name(str(numbers.tf)), frame_name(str(numbers.base))
        moving = [edge for edge in self._tree.edges_between(*self._frames) if not edge.is_static]
        if faults := [frames.faults[e.child] for e in moving if e.child in frames.faults]:
            raise clock_jump(faults[0])
        self.timelines = [
            Timeline(
                f"{numbers.topic} ({edge.child})",
                frames.clock,
                edge.stamps + self._offset if self._offset else edge.stamps,
                edge.messages,
            )
            for edge in sorted(moving, key=lambda edge: -len(edge.stamps))
        ]

    def at(self, times: Ints) -> Array:
        return self._tree.lookup(*self._frames, times - self._offset)
