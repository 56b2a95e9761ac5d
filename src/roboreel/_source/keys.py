"""Views with other features: fewer, under other keys, or computed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roboreel._core.arrays import Array, Columns
from roboreel._core.errors import DataError, UsageError
from roboreel._core.feature import PADDED, STANDARD_FEATURES, Feature, has_pad_mask, pad_key
from roboreel._source.columns import conformed, empty_column
from roboreel._source.episode import Episode
from roboreel._source.fingerprint import fingerprint
from roboreel._source.language import with_cameras
from roboreel._source.view import Derived
from roboreel._source.walking import NoEpisodesError, map_episodes
from roboreel._storage.cache_home import digest

if TYPE_CHECKING:
    from roboreel._source.source import Source

RESERVED = (*STANDARD_FEATURES, "task")


class _Rekeyed(Derived):
    _absent_count = 0

    @abstractmethod
    def _tables(self) -> tuple[dict[str, Feature], dict[str, str]]:
        """Its features and its absent ones, as they follow from the base's."""

    def scan(self, episodes: Sequence[int]) -> None:
        """That may find that the base lacks a feature. Views of this one share the two tables."""
        self.base.scan(episodes)
        if (count := len(self.base.absent)) != self._absent_count:
            self.info.absent.update(absent := self._tables()[1])
            for key in absent:
                self.info.features.pop(key, None)
            self._absent_count = count


class Projection(_Rekeyed):
    """The `kept` features and the standard ones, some under the new keys that `renames` gives."""

    def __init__(self, base: Source, kept: Collection[str], renames: Mapping[str, str]) -> None:
        super().__init__(base)
        padded = [key for key in base.features if has_pad_mask(key, base.features)]
        kept = [*kept, *(pad_key(key) for key in padded if key in kept)]
        masks = {pad_key(key): pad_key(renames[key]) for key in padded if key in renames}
        self._renames = renames = masks | dict(renames)
        self._new = {key: renames.get(key, key) for key in (*kept, *STANDARD_FEATURES)}
        self._old = {new: old for old, new in self._new.items()}
        self.info.features, self.info.absent = self._tables()

    def edits(self) -> list[object]:
        return [*super().edits(), *(("rename", *pair) for pair in sorted(self._renames.items()))]

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        columns = self.base.read(episodes, [self._old[key] for key in keys])
        columns = {key: columns[self._old[key]] for key in keys}
        for key in keys if self._renames else ():
            if self.info.features[key].dtype == "language":
                columns[key] = with_cameras(columns[key], self._renames)
        return columns

    def version(self, episodes: Sequence[int]) -> str | None:
        version = super().version(episodes)
        return digest(version, self._renames) if version and self._renames else version

    def _inner_key(self, key: str) -> str:
        return self._old[key]

    def _tables(self) -> tuple[dict[str, Feature], dict[str, str]]:
        base, new = self.base, self._new
        features = {new[key]: each for key, each in base.features.items() if key in new}
        return features, {new[key]: why for key, why in base.absent.items() if key in new}


class Computed(_Rekeyed):
    """One more feature, or another in a feature's place. Its function runs at every read."""

    def __init__(
        self,
        base: Source,
        key: str,
        compute: Callable[[Episode], Any],
        version: str | None,
        names: Any,
    ) -> None:
        super().__init__(base)
        require_new_key(key)
        self._key, self._compute, self._version = key, compute, version
        if (found := next(map_episodes(base, compute, self._as_column), None)) is None:
            raise NoEpisodesError(f"{base.name} has no episode to compute {key} from.")
        first, old = found[1], base.features.get(key)
        shape = first.shape[1:] or (1,)
        if names is not None and len(shape) == 1 and len(names) != shape[0]:
            raise UsageError(f"{key} has {shape[0]} values in a step, but {len(names)} names.")
        names = old.names if names is None and old and old.shape == shape else names
        is_masked = old and has_pad_mask(key, base.features) and shape[:-1] == old.shape[:1]
        info = {PADDED: True} if is_masked else {}
        self._feature = Feature(
            "string" if first.dtype == object else first.dtype.name, shape, names, info=info
        )
        self._identity = None if version is None else digest(fingerprint(compute), first.tolist())
        self.info.features, self.info.absent = self._tables()

    def edits(self) -> list[object]:
        return [*super().edits(), ("feature", self._key, self._version)]

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        others = [key for key in keys if key != self._key]
        columns = self.base.read(episodes, others) if others else {}
        if self._key in keys:
            pieces = map_episodes(self.base, self._compute, self._conformed, episodes)
            empty = empty_column(0, self._feature)
            columns[self._key] = np.concatenate([empty, *(piece for _, piece in pieces)])
        return columns

    def version(self, episodes: Sequence[int]) -> str | None:
        version = self._identity and super().version(episodes)
        return version and digest(version, self._key, self._version, self._identity)

    def _tables(self) -> tuple[dict[str, Feature], dict[str, str]]:
        absent = {key: why for key, why in self.base.absent.items() if key != self._key}
        return self.base.features | {self._key: self._feature}, absent

    def _as_column(self, values: Any, episode: Episode) -> Array:
        try:
            column = np.asarray(values)
        except ValueError as error:
            raise UsageError(f"the values of {self._key} differ in shape.") from error
        if column.shape[:1] != (episode.length,):
            found = f"{len(column)} values" if column.ndim else f"{values!r:.40}"
            raise UsageError(
                f"the function of {self._key} gave {found}, but the episode has {episode.length}"
                " steps. Give one value for each."
            )
        if column.dtype.kind in "biuf":
            return column
        if column.ndim == 1 and all(isinstance(cell, str) for cell in column):
            return column.astype(object)
        raise UsageError(
            f"the function of {self._key} must give numbers or one text for each step."
        )

    def _conformed(self, values: Any, episode: Episode) -> Array:
        column = self._as_column(values, episode)
        try:
            if (column.dtype == object) == self._feature.is_numeric:
                raise DataError("numbers and text are mixed.")
            return conformed(column, episode.length, self._feature)
        except DataError as error:
            raise UsageError(
                f"the function of {self._key} must give the same kind of values as for the first"
                f" episode: {error}"
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # The pickle module takes no lambda.

        return vars(self) | {"_compute": cloudpickle.dumps(self._compute)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import cloudpickle

        vars(self).update(state, _compute=cloudpickle.loads(state["_compute"]))


def require_new_key(key: Any) -> None:
    if not isinstance(key, str) or not key.strip():
        raise UsageError(f"A feature's key must be text, not {key!r:.80}.")
    if key in RESERVED:
        raise UsageError(f"{key} is one of the standard keys, which cannot be changed this way.")


def checked_renames(source: Source, renames: Mapping[str, str]) -> dict[str, str]:
    """Without the keys that stay as they are."""
    taken = {key: key for key in (*source.features, *source.absent) if key not in renames}
    for old, new in renames.items():
        source.feature(old)
        require_new_key(old)
        require_new_key(new)
        if (other := taken.setdefault(new, old)) != old:
            clash = "exists" if other == new else f"is the new key of {other}"
            raise UsageError(
                f"{source.name}: {old} cannot become {new}, which {clash}. Choose another key, or"
                " leave that feature out first."
            )
    return {old: new for old, new in renames.items() if old != new}
