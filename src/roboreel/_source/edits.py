"""Views written as data: the `edits:` list of a YAML file, and the flags of `convert`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field

from roboreel._core.errors import UsageError, located, suggest
from roboreel._core.feature import value_names
from roboreel._core.settings import Settings
from roboreel._source.conditions import Condition
from roboreel._source.dimensions import chosen_dimensions
from roboreel._source.episode import Episode
from roboreel._source.source import Source
from roboreel._source.tasks import has_task
from roboreel._source.walking import NoEpisodesError

_Dimensions = list[int | str]


class Edit(Settings):
    short: ClassVar[str] = ""
    """The setting that a value stands for when it is given alone."""
    is_whole: ClassVar[bool] = False
    """Whether even a mapping is that value."""

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        """`among` are all that are edited together. A name need be known to only one of them."""
        raise NotImplementedError


class _Filter(Edit):
    short = "where"
    where: str

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        return source.filter(Condition(self.where))


class _Trim(Edit):
    start: int | None = None
    stop: int | None = None

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        return source.trim(lambda _: slice(self.start, self.stop))


class _TrimIdle(Edit):
    short = "key"
    key: str = "action"
    threshold: float | list[float] | None = None
    margin: float = 0.0
    max_pause: float | None = None
    deltas: bool | _Dimensions = False

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        return source.trim_idle(**dict(self))


class _Resample(Edit):
    short = "fps"
    fps: float
    deltas: str | list[str] | dict[str, _Dimensions | None] = Field(default=[])

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        deltas = [self.deltas] if isinstance(self.deltas, str) else self.deltas
        return source.resample(self.fps, deltas=deltas)


class _Select(Edit):
    short = "keys"
    keys: str | list[str]

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        return source.select([self.keys] if isinstance(self.keys, str) else self.keys)


class _Rename(Edit):
    short, is_whole = "keys", True
    keys: dict[str, str]

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        foreign = {key for each in among for key in each.features} - source.features.keys()
        return source.rename({old: new for old, new in self.keys.items() if old not in foreign})


class _Relabel(Edit):
    short, is_whole = "tasks", True
    tasks: str | dict[str, str]

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        if isinstance(self.tasks, str):
            return source.relabel(self.tasks)
        return source.relabel(
            {
                old: new
                for old, new in self.tasks.items()
                if has_task(source, old) or not any(has_task(each, old) for each in among)
            }
        )


class _WithFeature(Edit):
    key: str
    of: str
    dimensions: _Dimensions | None = None

    def apply(self, source: Source, among: Sequence[Source]) -> Source:
        of, places = self.of, chosen_dimensions(source, self.of, self.dimensions)
        names = value_names(source.features[of])

        def compute(episode: Episode) -> Any:
            return episode[of].reshape(episode.length, -1)[:, places]

        chosen = [names[place] for place in places] if names else None
        return source.with_feature(self.key, compute, f"{of}{places}", names=chosen)


_KINDS: dict[str, type[Edit]] = {
    "filter": _Filter,
    "trim": _Trim,
    "trim_idle": _TrimIdle,
    "resample": _Resample,
    "select": _Select,
    "rename": _Rename,
    "relabel": _Relabel,
    "with_feature": _WithFeature,
}

EDIT_NAMES = frozenset(_KINDS)

Edits = list[tuple[str, Edit]]
"""Each with the place that its errors name."""


def parse_edits(given: Any, where: str) -> Edits:
    """From a list of `name: settings`, or from one mapping of them, which keeps its order."""
    items = [given] if isinstance(given, Mapping) else given or []
    if not isinstance(items, list | tuple):
        raise UsageError(f"{where} must be a list, such as [{{resample: 10}}], not {given!r:.80}.")
    edits = []
    for item in items:
        for name, value in item.items() if isinstance(item, Mapping) else [(str(item), None)]:
            if (kind := _KINDS.get(name)) is None:
                raise UsageError(
                    f"{where}: there is no edit {name!r}. {suggest(str(name), _KINDS)}"
                )
            is_alone = kind.short and (kind.is_whole or not isinstance(value, Mapping))
            settings = {} if value is None else {kind.short: value} if is_alone else value
            edits.append((f"{where}.{name}", kind.parse(settings, f"{where}.{name}")))
    return edits


def edited_together(sources: Sequence[Source], edits: Edits) -> dict[int, Source]:
    """By their place in `sources`, those that have episodes left. One at least must."""
    left = dict(enumerate(sources))
    for where, edit in edits:
        among = list(left.values())
        with located(where):
            for number, source in list(left.items()):
                with contextlib.suppress(*[NoEpisodesError] * (len(left) > 1)):
                    del left[number]
                    left[number] = edit.apply(source, among)
    return left


def edited(source: Source, edits: Edits) -> Source:
    return edited_together([source], edits)[0]
