"""Views whose steps have other task texts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roboreel._core.arrays import Columns, Ints
from roboreel._core.errors import UsageError, suggest
from roboreel._source.episode import Episode
from roboreel._source.references import renumbered, task_references
from roboreel._source.view import Derived, View
from roboreel._source.walking import map_episodes
from roboreel._storage.cache_home import digest

if TYPE_CHECKING:
    from roboreel._source.source import Source


class Reworded(Derived):
    """Some texts of the task table are replaced. Tasks that now read alike get one number."""

    def __init__(self, base: Source, texts: Mapping[str, str]) -> None:
        super().__init__(base)
        for old, new in texts.items():
            if not isinstance(old, str) or not isinstance(new, str):
                raise UsageError(f"relabel maps text to text, not {old!r:.40} to {new!r:.40}.")
            if not has_task(base, old):
                known = dict.fromkeys(base.tasks.values())
                raise UsageError(f"{base.name} has no task {old!r}. {suggest(old, known)}")
        self._texts = dict(texts)
        self._numbers: dict[int, int] = {}
        self.info.tasks = {}
        self._follow()

    def edits(self) -> list[object]:
        return [*super().edits(), ("relabel", sorted(self._texts.items()))]

    def scan(self, episodes: Sequence[int]) -> None:
        self.base.scan(episodes)
        self._follow()

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        columns, info = self.base.read(episodes, keys), self.info
        self._follow()
        for key in columns.keys() & {"task_index", *task_references(info.features)}:
            columns[key] = renumbered(columns[key], self._numbers, key, info.name, info.notices)
        return columns

    def version(self, episodes: Sequence[int]) -> str | None:
        return (version := super().version(episodes)) and digest(version, self._numbers)

    def _follow(self) -> None:
        """The base finds further tasks as its episodes are scanned and read."""
        if len(self._numbers) == len(self.base.tasks):
            return
        firsts = {text: number for number, text in self.info.tasks.items()}
        numbers = dict(self._numbers)
        for number, old in sorted(self.base.tasks.items()):
            new = self._texts.get(old, self._texts.get(old.strip(), old))
            numbers.setdefault(number, firsts.setdefault(new, number))
        self.info.tasks.update({number: text for text, number in firsts.items()})
        self._numbers = numbers


class Relabelled(Derived):
    """Each episode has the text, or the texts by step, that a function gave for it."""

    def __init__(self, base: Source, label: Callable[[Episode], Any]) -> None:
        super().__init__(base)
        # Annotation columns hold numbers of the old table, which must then keep its texts.
        tasks = self.info.tasks = dict(base.tasks) if task_references(base.features) else {}
        numbers = {text: number for number, text in tasks.items()}
        first = max(tasks, default=-1) + 1 - len(numbers)
        self._indices: dict[int, Ints] = {}
        for position, texts in map_episodes(base, label, _as_texts):
            own = [numbers.setdefault(text, first + len(numbers)) for text in texts]
            self._indices[position] = np.array(own, np.int64)
        tasks.update({number: text for text, number in numbers.items()})
        self._name = digest(tasks, {p: own.tolist() for p, own in self._indices.items()})

    def edits(self) -> list[object]:
        return [*super().edits(), ("relabel", self._name)]

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        others = [key for key in keys if key != "task_index"]
        columns = self.base.read(episodes, others) if others else {}
        if "task_index" in keys:
            pieces = (
                np.broadcast_to(self._indices.get(each, 0), self.base.length(each))
                for each in episodes
            )
            columns["task_index"] = np.concatenate(list(pieces))
        return columns

    def version(self, episodes: Sequence[int]) -> str | None:
        return (version := super().version(episodes)) and digest(version, self._name)


def is_relabelled(source: Source) -> bool:
    """Whether any episode got a new task that its annotation columns know nothing of."""
    for position in range(len(source.episodes)) if source.edits() else ():
        inner = source
        while isinstance(view := inner.reader, View):
            if isinstance(view, Relabelled):
                return True
            inner, position = view.find(position)
    return False


def has_task(source: Source, text: str) -> bool:
    """Spaces around a stored text do not count."""

    def is_listed() -> bool:
        return any(text in (each, each.strip()) for each in source.tasks.values())

    if not is_listed():
        source.scan_all()
    return is_listed()


def _as_texts(given: Any, episode: Episode) -> list[str]:
    if isinstance(given, str):
        return [str(given)]
    texts = list(given) if isinstance(given, list | tuple | np.ndarray) else []
    if len(texts) != episode.length or not all(isinstance(text, str) for text in texts):
        raise UsageError(
            f"relabel needs a text, or one for each of the {episode.length} steps, but got"
            f" {given!r:.80}."
        )
    return list(map(str, texts))
