"""Making the directories of one embodiment type mean the same by each part."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from roboreel._config.directories import Directory
from roboreel._config.sections import Slice
from roboreel._core.errors import DataError
from roboreel._core.feature import value_names
from roboreel._core.notices import warn
from roboreel.transforms._base import KINDS


class _Model(NamedTuple):
    """A slice in the first directory that has some of the same names."""

    dataset: str
    piece: Slice
    places: dict[str, int]


class Matcher:
    def __init__(self) -> None:
        self._models: dict[Hashable, list[_Model]] = defaultdict(list)
        self._units: dict[tuple[str, str], tuple[str, str]] = {}

    def matched(self, directory: Directory) -> Directory:
        """`directory` with its values found by the names that they had before."""
        self._require_same_units(directory)
        entry = directory.entry
        models = {
            piece: self._model((entry.type, kind, part.key, number), directory, piece)
            for kind in KINDS
            for part in getattr(entry.settings.shape_meta, kind)
            for number, piece in enumerate(part.slices)
            if _places(directory, piece[0])
        }
        moved = {piece: _moved(directory, piece, model) for piece, model in models.items()}
        reordered = {piece: places for piece, places in moved.items() if places}
        return dataclasses.replace(directory, reordered=reordered)

    def _model(self, role: Hashable, directory: Directory, piece: Slice) -> _Model:
        own = _Model(directory.source.name, piece, _places(directory, piece[0]))
        for model in self._models[role]:
            if not own.places.keys().isdisjoint(model.places):
                return model
        self._models[role].append(own)
        return own

    def _require_same_units(self, directory: Directory) -> None:
        entry, source = directory.entry, directory.source
        for image in directory.images:
            feature = source.features.get(directory.column(image.column or ""))
            if feature is None or feature.unit is None:
                continue
            unit, first = self._units.setdefault(
                (entry.type, image.key), (feature.unit, source.name)
            )
            if unit != feature.unit:
                raise DataError(
                    f"{entry.where}: {image.column} is depth in {unit} in {first}, but in"
                    f" {feature.unit} in {source.name}. Set depth_unit.",
                    "sources-differ",
                )


def _moved(directory: Directory, piece: Slice, model: _Model) -> list[int] | None:
    """Where the model's values are, if that is not where `piece` says."""
    ours, theirs = _places(directory, piece[0]), model.places
    found, wanted = _within(ours, piece), _within(theirs, model.piece)
    if found == wanted:
        return None
    difference = (
        f"{directory.entry.where}: {piece[0]} gives {found} in {directory.source.name}, where"
        f" {model.dataset} gives {wanted}."
    )
    # Another slice is another choice of values, and other names may be another way to count.
    is_alike = piece == model.piece and (
        ours.keys() <= theirs.keys() or theirs.keys() <= ours.keys()
    )
    if not is_alike and set(found) != set(wanted):
        if piece == model.piece or not set(found).isdisjoint(wanted):
            warn(f"{difference} They are read by position.")
        return None
    if missing := [name for name in wanted if name not in ours]:
        raise DataError(
            f"{difference} It lacks {missing[0]!r}; give it an embodiment type of its own.",
            "missing-name",
        )
    warn(f"{difference} They are matched by name.")
    return [ours[name] for name in wanted]


def _within(places: dict[str, int], piece: Slice) -> list[str]:
    _, start, width = piece
    return list(places)[start : start + width]


def _places(directory: Directory, column: str) -> dict[str, int]:
    """Empty unless every value has a name of its own."""
    names = value_names(directory.source.features[directory.column(column)])
    return {name: place for place, name in enumerate(names)}
