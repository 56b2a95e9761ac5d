"""The frames of a recording, and the way from one to another."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError, suggest
from roboreel._formats.messages.tf import poses
from roboreel._formats.messages.tf.edges import Edge

_MOST_LINES = 200


class _Route(NamedTuple):
    """The edges from two frames up to their common ancestor, at some of the times asked for."""

    places: Ints
    from_frame: list[Edge]
    from_base: list[Edge]


class Tree:
    def __init__(self, edges: Mapping[str, Edge]) -> None:
        """`edges` are by child, each in time order."""
        self.edges = edges

    def edges_between(self, frame: str, base: str) -> list[Edge]:
        """Those that connect the two frames at any time."""
        known = dict.fromkeys(n for e in self.edges.values() for n in (*e.parent_names, e.child))
        for name in (frame, base):
            if name not in known:
                raise self._error(f"there is no frame {name!r}. {suggest(name, known)}")
        changes = [
            edge.stamps[np.flatnonzero(np.diff(edge.parents)) + 1]
            for edge in self.edges.values()
            if len(edge.parent_names) > 1
        ]
        routes = list(self._routes(frame, base, np.unique(np.concatenate([[-1], *changes]))))
        if not routes:
            raise self._unconnected(frame, base)
        return list(
            dict.fromkeys(e for route in routes for e in route.from_frame + route.from_base)
        )

    def lookup(self, frame: str, base: str, times: Ints) -> Array:
        """The pose of `frame` in `base` at rising times: [times, 7]."""
        found, count = np.empty((7, len(times))), 0
        for places, *sides in self._routes(frame, base, times):
            own, other = (_in_ancestor(edges, times[places]) for edges in sides)
            found[:, places] = poses.composed(poses.inverse(other), own) if sides[1] else own
            count += len(places)
        if count < len(times):
            raise self._unconnected(frame, base)
        return poses.without_flips(found).T

    def ancestry(self, frame: str) -> list[str]:
        """A frame and its ancestors, as they are at first."""
        return next(self._ancestries(frame, np.array([-1]), np.array([0])))[1]

    def lines(self) -> list[str]:
        """A drawing of it, with each frame under its first parent."""
        children = defaultdict(list)
        for child, edge in sorted(self.edges.items()):
            children[edge.parent_names[edge.parents[0]]].append(child)
        lines, seen = list[str](), set[str]()
        # A frame that no root leads to lies on a loop.
        for root in sorted(children, key=lambda name: (name in self.edges, name)):
            waiting = [(root, 0)]
            while waiting:
                name, depth = waiting.pop()
                if name not in seen:
                    seen.add(name)
                    is_static = name in self.edges and self.edges[name].is_static
                    lines.append("  " * depth + name + " (static)" * is_static)
                    waiting += [(child, depth + 1) for child in reversed(children.get(name, []))]
        more = len(lines) - _MOST_LINES
        return lines[:_MOST_LINES] + [f"and {more:,} more"] * (more > 0)

    def _routes(self, frame: str, base: str, times: Ints) -> Iterator[_Route]:
        for some, ours in self._ancestries(frame, times, np.arange(len(times))):
            for places, theirs in self._ancestries(base, times, some):
                if (common := next((name for name in ours if name in theirs), None)) is not None:
                    up, down = (
                        [self.edges[name] for name in names[: names.index(common)]]
                        for names in (ours, theirs)
                    )
                    yield _Route(places, up, down)

    def _ancestries(
        self, frame: str, times: Ints, places: Ints
    ) -> Iterator[tuple[Ints, list[str]]]:
        """A frame and its ancestors, for each share of `places` in which those are the same."""
        waiting = [(places, [frame])]
        while waiting:
            places, names = waiting.pop()
            if (edge := self.edges.get(names[-1])) is None:
                yield places, names
            elif names[-1] in names[:-1]:
                raise self._error(f"the frame {names[-1]} is its own ancestor.")
            elif len(edge.parent_names) == 1:
                waiting.append((places, names + edge.parent_names))
            else:
                parents = edge.parents_at(times[places])
                waiting += [
                    (places[parents == each], [*names, edge.parent_names[each]])
                    for each in np.unique(parents).tolist()
                ]

    def _unconnected(self, frame: str, base: str) -> DataError:
        return self._error(
            f"the frames {frame} and {base} are not connected. Choose two of one tree, or join a"
            " recording of the missing transform."
        )

    def _error(self, fault: str) -> DataError:
        drawing = "".join(f"\n  {line}" for line in self.lines())
        return DataError(f"{fault} The frames are:{drawing}\n", "no-transform")


def _in_ancestor(edges: list[Edge], times: Ints) -> Array:
    own = (edge.at(times) for edge in reversed(edges))
    return functools.reduce(poses.composed, own) if edges else poses.IDENTITY
