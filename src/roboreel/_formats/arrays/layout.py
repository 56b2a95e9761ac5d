"""How a store's arrays make up episodes. The base class serves any store that has a mapping."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.tree import Array, Store, Stored, Tree, join, require
from roboreel.formats import DataError, UsageError, limits, natural_key

_RATE_NAMES = ("fps", "frame_rate", "framerate", "frequency", "control_freq", "rate", "hz")
_DEEPEST_EPISODE = 3


class Span(NamedTuple):
    """Where an episode lies: in a group of its own, or in these rows of a group's arrays."""

    group: str
    rows: range | None = None


class Vector(NamedTuple):
    """A feature that is these arrays side by side, from row `first` of the episode on."""

    paths: Sequence[str]
    first: int = 0
    is_joined: bool = True
    """Whether it is flattened to float32. Otherwise it is one array as stored."""


class Layout:
    """It pickles. Paths are relative to an episode's group, unless a method is given the tree.

    Attributes:
        usual_fps: What the error for a missing rate suggests.
        jpeg_order: The channel order in which its writer encodes images.
        depth_unit: The unit of its depth images, if that does not follow from their dtype.
        is_known: Whether every array becomes a feature, or only those of the mapping.
        uneven: How the paths start whose shapes may differ among the episodes of one store.
    """

    name = "a mapping"
    usual_fps: float | None = None
    jpeg_order = "rgb"
    depth_unit: str | None = None
    is_known = False
    uneven: tuple[str, ...] = ()

    def spans(self, tree: Tree, store: Store, options: ArrayOptions) -> list[Span]:
        if options.episode_ends:
            return spans_by_ends(tree, store, options.end_paths, "")
        pattern = options.episode_groups
        if pattern is None and not any(tree.find(p) is not None for p in options.mapped_paths):
            pattern = numbered_groups(tree)
        if pattern is None:
            return [Span("")]
        if not (groups := groups_like(tree, pattern)):
            raise UsageError(f"episode_groups: {store.path} has no group like {pattern!r}.")
        return [Span(group) for group in groups]

    def mask(self, tree: Tree, store: Store, split: str) -> set[str] | None:
        """The groups of a split. None if the store has no splits."""
        return None

    def vectors(self, paths: Sequence[str]) -> dict[str, Vector]:
        """The features that do not simply take an array's name."""
        return {}

    def left_out(self, path: str, is_camera: bool) -> str | None:
        """Why an array is no feature."""
        return None

    def rate(self, tree: Tree, span: Span) -> float | None:
        """The rate that the store states."""
        stated = tree.attributes("", _RATE_NAMES) | tree.attributes(span.group, _RATE_NAMES)
        return next(filter(None, (as_rate(stated.get(name)) for name in _RATE_NAMES)), None)

    def task(self, tree: Tree, store: Store, span: Span, number: int) -> str | None:
        """The task, where the layout has a place of its own for it."""
        return None

    def default_task(self, store: Store) -> str:
        """For an episode that has no language at all."""
        return ""

    def declared_length(self, tree: Tree, span: Span) -> int | None:
        return None

    def metadata(self, tree: Tree, store: Store, span: Span, number: int) -> dict[str, Any]:
        """Of the store's episode of this number."""
        return tree.attributes(span.group)

    def videos(self, store: Store) -> dict[str, str]:
        """By camera name, the file that each episode has in its folder of videos."""
        return {}

    def out_of_reach(self, store: Store) -> str | None:
        """A folder that belongs with a remote store, but would lie outside what was opened."""
        return None

    def notes(self, options: ArrayOptions, has_cameras: bool) -> list[str]:
        """What `inspect` says about options that such data is known to need."""
        return []


def as_rate(value: Any) -> float | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and 0 < value < 1e6 else None


def spans_by_ends(tree: Tree, store: Store, paths: Sequence[str], group: str) -> list[Span]:
    """An episode ends wherever one of these arrays says so."""
    ends = [_ends_in(require(tree, path, store)) for path in paths]
    stops = ends[0] if len(ends) == 1 else sorted(set().union(*ends))
    return [Span(group, range(*each)) for each in pairwise([0, *stops])]


def are_flags(values: Array) -> bool:
    """Flags are often stored as numbers."""
    return values.dtype.kind == "b" or (len(values) > 1 and bool(np.isin(values, (0, 1)).all()))


def _ends_in(array: Stored) -> list[int]:
    """From the row after each episode's last, or from a flag on each last row."""
    wrong = DataError(
        f"{array.name} should list whole numbers or flags, but is {array.dtype}"
        f" {list(array.shape)}.",
        "bad-metadata",
    )
    if len(array.shape) != 1 or array.dtype.kind not in "iubf":
        raise wrong
    limits.enforce(f"The length of {array.name}", len(array), limits.EPISODE_STEPS)
    if are_flags(values := array.for_camera().read(0, len(array))):
        return [int(row) + 1 for row in np.flatnonzero(values)]
    if values.dtype.kind == "f":
        raise wrong
    ends: list[int] = values.tolist()
    for number, (start, stop) in enumerate(pairwise([0, *ends])):
        if stop < start:
            raise DataError(
                f"{array.name} must rise, but episode {number} ends at {stop}, after {start}.",
                "bad-metadata",
            )
    return ends


def groups_like(tree: Tree, pattern: str) -> list[str]:
    """The groups that match a pattern such as "data/demo_*", in numeric order."""
    found = [""]
    for part in filter(None, pattern.split("/")):
        found = [
            join(group, name)
            for group in found
            for name in tree.groups(group)
            if fnmatch.fnmatchcase(name, part)
        ]
    return sorted(found, key=natural_key)


def numbered_groups(tree: Tree) -> str | None:
    """A pattern for the groups that look like episodes: named alike, with no arrays beside them."""
    for parent, names in _levels(tree):
        by_stem: Mapping[str, list[str]] = defaultdict(list)
        for name in names:
            if match := re.fullmatch(r"([^\d*?\[]*)\d+", name):
                by_stem[match[1]].append(name)
        for stem in sorted(by_stem, key=lambda stem: -len(by_stem[stem])):
            is_named_so = re.match(r"ep|demo|traj|rollout|trial|run", stem, re.IGNORECASE)
            if is_named_so or (len(by_stem[stem]) == len(names) and _is_alone(tree, parent, stem)):
                return join(parent, stem + "[0-9]*")
    return None


def _levels(tree: Tree) -> Iterator[tuple[str, list[str]]]:
    parents = [""]
    for _ in range(_DEEPEST_EPISODE):
        levels = [(parent, tree.groups(parent)) for parent in parents]
        yield from levels
        parents = [join(parent, name) for parent, names in levels for name in names]


def _is_alone(tree: Tree, parent: str, stem: str) -> bool:
    """Numbered cameras or arms, unlike episodes, have other arrays around them."""
    if re.match(r"cam|arm|robot|hand", stem or posixpath.basename(parent), re.IGNORECASE):
        return False
    start = re.escape(f"{parent}/{stem}".lstrip("/"))
    return all(re.match(rf"{start}\d+/", path) for path in tree.paths(""))
