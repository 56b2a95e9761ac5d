"""The episodes of a store: where each lies, how long it is, and what it was told to do."""

from __future__ import annotations

import contextlib
import itertools
import json
import posixpath
from typing import NamedTuple

from roboreel._formats.arrays.keys import LANGUAGE
from roboreel._formats.arrays.layout import Layout, Span
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.plan import Plan
from roboreel._formats.arrays.tree import Array, Store, Stored, Tree, join, require, texts_of
from roboreel.formats import DataError, Notices, UsageError, limits


class Episode(NamedTuple):
    """
    Attributes:
        number: Its place among all episodes of its store.
        rows: Its steps, as rows of its group's arrays.
        total: The rows that each of those arrays must have. None if more may follow.
        task: One text, or one for each step.
    """

    store: Store
    layout: Layout
    span: Span
    number: int
    rows: range
    total: int | None
    task: str | list[str] = ""

    def array(self, tree: Tree, path: str, anchor: str) -> Stored:
        array = require(tree, join(self.span.group, path), self.store)
        is_short = not array.shape or len(array) < self.rows.stop
        if is_short or self.total not in (None, len(array)):
            self.refuse_sparse(tree, [path if is_short else anchor])
            raise DataError(
                f"{array.name} has {len(array)} rows, but {anchor} has"
                f" {self.total or self.rows.stop}. The option trim keeps the rows that all have.",
                "frame-count",
            )
        return array

    def refuse_sparse(self, tree: Tree, paths: list[str]) -> None:
        """AgiBot stores some arrays for some steps only, so their rows are not the first ones."""
        for path in (join(self.span.group, path) for path in paths):
            if (group := posixpath.dirname(path)) and tree.find(f"{group}/index") is not None:
                raise DataError(
                    f"{self.store.path}: the arrays differ in length, and {path} has an index"
                    " beside it, so only some steps have its values. Leave it out of the mapping.",
                    "frame-count",
                )

    def read(self, array: Stored, first: int = 0) -> Array:
        return array.read(self.rows.start + first, self.rows.stop + first)

    @property
    def names(self) -> list[str]:
        """The usual one first, and the one with its whole path last."""
        file = posixpath.basename(self.store.path)
        if self.span.rows is not None:
            return [f"{file}#{self.number}", f"{self.store.path}#{self.number}"]
        if not (group := self.span.group):
            return [posixpath.splitext(file)[0], file, self.store.path]
        return [posixpath.basename(group), f"{file}:{group}", f"{self.store.path}:{group}"]


class Listing(NamedTuple):
    """What finding the episodes of one open store takes."""

    tree: Tree
    store: Store
    layout: Layout
    options: ArrayOptions
    notices: Notices

    def spans(self) -> dict[int, Span]:
        """Those of the chosen split, by their number in the store."""
        spans = dict(enumerate(self.layout.spans(self.tree, self.store, self.options)))
        if (split := self.options.split) is None:
            return spans
        if (mask := self.layout.mask(self.tree, self.store, split)) is not None:
            return {number: span for number, span in spans.items() if span.group in mask}
        if split != "train":
            raise UsageError(
                f"{self.store.path} has no masks, so no split {split!r}. Make one with"
                " Source.split, or choose episodes."
            )
        message = f"{self.store.path} has no masks, so all its episodes count as split 'train'."
        self.notices.add("no-split", message)
        return spans

    def from_first_filled(self, spans: dict[int, Span]) -> list[Span]:
        """Without the empty episodes at the start, which tell nothing about the features."""
        return list(itertools.dropwhile(self._is_unfilled, spans.values()))

    def _is_unfilled(self, span: Span) -> bool:
        """Isaac Lab saves a demo that was reset before its first step, with no actions."""
        if self.layout.declared_length(self.tree, span) != 0:
            return False
        actions = self.tree.find(join(span.group, "actions"))
        return actions is None or not len(actions)

    def episodes(self, spans: dict[int, Span], plan: Plan) -> list[Episode]:
        found = [self._episode(number, span, plan) for number, span in spans.items()]
        if found and (last := found[-1]).span.rows is not None:
            self._compare_ends(last, plan)
        for empty in (episode for episode in found if not episode.rows):
            self.notices.add("empty-episode", f"{empty.names[-1]} has no steps, and is skipped.")
        shared = self.tree.attributes("", LANGUAGE)
        return [each._replace(task=self._task(each, plan, shared)) for each in found if each.rows]

    def _episode(self, number: int, span: Span, plan: Plan) -> Episode:
        declared = self.layout.declared_length(self.tree, span)
        if declared == 0 and self._is_unfilled(span):
            return Episode(self.store, self.layout, span, number, range(0), 0)
        paths = plan.paths if self.options.trim else [plan.anchor]
        lengths = [len(require(self.tree, join(span.group, path), self.store)) for path in paths]
        total, rows = min(lengths), span.rows
        if rows is None:
            limits.enforce(f"The length of {self.store.path}", total, limits.EPISODE_STEPS)
            rows = range(total - plan.unused_rows)
        elif self.options.trim:
            rows = range(rows.start, min(rows.stop, total))
        exact = None if self.options.trim else total
        episode = Episode(self.store, self.layout, span, number, rows, exact)
        if total != max(lengths):
            short = [p for p, length in zip(paths, lengths, strict=True) if length < max(lengths)]
            episode.refuse_sparse(self.tree, short)
            message = f"has arrays of {total} to {max(lengths)} rows. The first {total} are kept."
            self.notices.add("trimmed", f"{episode.names[-1]} {message}")
        elif declared not in (None, total):
            message = f"declares {declared} steps, but {plan.anchor} has {total}, which are used."
            self.notices.add("stale-length", f"{episode.names[-1]} {message}")
        return episode

    def _compare_ends(self, last: Episode, plan: Plan) -> None:
        if last.total is None or last.rows.stop == last.total:
            return
        problem = (
            f"{self.store.path}: the last episode ends at row {last.rows.stop:,}, but"
            f" {plan.anchor} has {last.total:,} rows."
        )
        if last.rows.stop > last.total:
            raise DataError(problem, "missing-rows", "The option trim keeps the rows that exist.")
        self.notices.add("unlisted-rows", f"{problem} The rest is skipped.")

    def _task(self, episode: Episode, plan: Plan, shared: dict[str, object]) -> str | list[str]:
        if self.options.task is not None:
            return self.options.task
        if (
            own := self.layout.task(self.tree, self.store, episode.span, episode.number)
        ) is not None:
            return own
        group = episode.span.group
        if plan.language and (array := self.tree.find(join(group, plan.language))) is not None:
            return _language(array, episode, plan)
        stated = shared | self.tree.attributes(group, LANGUAGE)
        texts = (first_text(stated.get(name)) for name in LANGUAGE)
        return next(filter(None, texts), self.layout.default_task(self.store))


def _language(array: Stored, episode: Episode, plan: Plan) -> str | list[str]:
    """A list under the name "instructions" words one task in several ways."""
    is_by_step = len(array) == (episode.total or episode.rows.stop)
    if not is_by_step or str(plan.language).endswith("instructions"):
        row = 0 if episode.span.rows is None or episode.number >= len(array) else episode.number
        return first_text(texts_of(array, row, row + 1) if len(array) else None)
    texts = texts_of(array, episode.rows.start, episode.rows.stop)
    return texts[0] if len(set(texts)) == 1 else texts


def first_text(value: object) -> str:
    """A text, or the first of a list of them, which may itself be stored as JSON."""
    if isinstance(value, list):
        return first_text(value[0]) if value else ""
    if isinstance(value, str) and value.startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            return str(json.loads(value)[0])
    return value if isinstance(value, str) else ""
