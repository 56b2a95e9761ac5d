"""Some dimensions of a numeric feature, as a user names them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from roboreel._core.arguments import require_list
from roboreel._core.errors import UsageError, suggest
from roboreel._core.feature import value_names

if TYPE_CHECKING:
    from roboreel._source.source import Source


def chosen_dimensions(source: Source, key: str, given: Iterable[int | str] | None) -> list[int]:
    """Places in the flattened value, from numbers or names. None is all of them."""
    feature = source.feature(key)
    if not feature.is_numeric or feature.dtype == "bool":
        raise UsageError(f"{key} is {feature.dtype} in {source.name}, not numbers.")
    width, names = math.prod(feature.shape), value_names(feature)
    places = []
    for each in range(width) if given is None else require_list(f"The dimensions of {key}", given):
        if isinstance(each, str):
            if each not in names:
                raise UsageError(f"{key} has no value named {each!r}. {suggest(each, names)}")
            places.append(names.index(each))
        elif hasattr(each, "__index__") and not isinstance(each, bool) and -width <= each < width:
            places.append(int(each) % width)
        else:
            raise UsageError(f"{key} has {width} values, so none at {each!r}.")
    return places
