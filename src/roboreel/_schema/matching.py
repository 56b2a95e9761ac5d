"""Making an embodiment's directories mean the same by each part as its first does."""

from __future__ import annotations

import dataclasses
import math

from roboreel._model.errors import DataError
from roboreel._model.feature import flat_names
from roboreel._model.notices import warn
from roboreel._schema.directories import Directory
from roboreel._schema.sections import Slice


def matched(directory: Directory, first: Directory) -> Directory:
    """`directory` with its values found by the names that they have in `first`."""
    _require_same_units(directory, first)
    reordered = {
        piece: places
        for piece in directory.entry.settings.shape_meta.slices
        if (places := _moved(piece, directory, first))
    }
    for column in dict.fromkeys(column for column, _, _ in reordered):
        warn(
            f"{directory.entry.where}: {column} has its names in another order in"
            f" {directory.source.name} than in {first.source.name}. They are matched by name."
        )
    return dataclasses.replace(directory, reordered=reordered)


def _moved(piece: Slice, directory: Directory, first: Directory) -> list[int] | None:
    column, start, width = piece
    wanted = list(_places(first, column))[start : start + width]
    places = _places(directory, column)
    if all(places.get(name, usual) == usual for usual, name in enumerate(wanted, start)):
        return None
    if missing := [name for name in wanted if name not in places]:
        raise DataError(
            f"{directory.entry.where}: {column} has {wanted} from {start} on in"
            f" {first.source.name}, but {directory.source.name} has them elsewhere and lacks"
            f" {missing[0]!r}. List it as an embodiment of its own.",
            "missing-name",
        )
    return [places[name] for name in wanted]


def _places(directory: Directory, column: str) -> dict[str, int]:
    """Empty unless every value has a name of its own."""
    feature = directory.source.features[directory.column(column)]
    names = flat_names(feature.names)
    is_named = len(set(names)) == len(names) == math.prod(feature.shape)
    return {name: place for place, name in enumerate(names)} if is_named else {}


def _require_same_units(directory: Directory, first: Directory) -> None:
    for column in filter(None, (image.column for image in directory.images)):
        features = (each.source.features.get(each.column(column)) for each in (first, directory))
        ours, theirs = (feature and feature.unit for feature in features)
        if ours and theirs and ours != theirs:
            raise DataError(
                f"{directory.entry.where}: {column} is depth in {ours} in {first.source.name}, but"
                f" in {theirs} in {directory.source.name}. Set depth_unit.",
                "sources-differ",
            )
