"""Columns that hold numbers of a table of texts, and how they follow when it is numbered anew."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.feature import Feature
from roboreel._core.notices import Notices

SUBTASK_INDEX = "subtask_index"
_GALAXEA = ("coarse_task_index", "coarse_quality_index", "quality_index")


def task_references(features: Mapping[str, Feature]) -> list[str]:
    """Further columns that, by GR00T's or Galaxea's convention, hold numbers of the task table."""
    galaxea = _GALAXEA if _GALAXEA[0] in features else ()
    return [
        key
        for key, feature in features.items()
        if "int" in feature.dtype and (key in galaxea or re.match(r"annotation\.", key))
    ]


class Numbering:
    """Texts, numbered from 0 in the order in which they are first met."""

    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self._numbers: dict[str, int] = {}

    def add(self, table: Mapping[int, str]) -> dict[int, int]:
        """Take in a dataset's own table, and return the new number for each of its old ones."""
        for _, text in sorted(table.items()):
            self.texts[self._numbers.setdefault(text, len(self._numbers))] = text
        return {old: self._numbers[text] for old, text in table.items()}

    def widened(self, feature: Feature) -> Feature:
        """`feature` with a dtype that holds every number."""
        fits = "int" not in feature.dtype or len(self.texts) - 1 <= np.iinfo(feature.dtype).max
        return feature if fits else dataclasses.replace(feature, dtype="int64")


def renumbered(
    column: Array, numbers: Mapping[int, int], key: str, dataset: str, notices: Notices
) -> Array:
    """Values that have no text stay as they are. Negative ones are the usual way to say so."""
    found, inverse = np.unique(column, return_inverse=True)
    values = found.tolist()
    if unknown := [value for value in values if value >= 0 and value not in numbers]:
        notices.add(
            "unknown-reference",
            f"{dataset}: {key} gets new numbers along with its table in meta/, but that has no text"
            f" for {unknown[0]}. Such values are kept, and may now stand for another text.",
            feature=key,
        )
    dtype = column.dtype if column.dtype.kind == "f" else np.int64
    new = np.array([numbers.get(value, value) for value in values], dtype)
    return new[inverse].reshape(column.shape)


def is_identity(numbers: Mapping[int, int]) -> bool:
    return all(old == new for old, new in numbers.items())
