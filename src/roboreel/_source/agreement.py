"""Whether the sources of a concatenation mean the same by each key."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from roboreel._core.errors import DataError
from roboreel._core.feature import STANDARD_FEATURES, Feature, flat_names, is_reordered
from roboreel._core.notices import Notices
from roboreel._source.source import Source


def require_alike(first: Source, other: Source, absent: Collection[str]) -> None:
    if other.fps != first.fps:
        raise _clash(first, other, "fps", f"{first.fps:g}", f"{other.fps:g}")
    for key in {*first.features, *other.features} - {*STANDARD_FEATURES, *absent}:
        ours, theirs = _kind(first.features.get(key)), _kind(other.features.get(key))
        if ours != theirs:
            raise _clash(first, other, key, ours, theirs)


def orders_by_name(members: Sequence[Source], key: str, notices: Notices) -> dict[int, list[int]]:
    """For each member that has a vector's values in another order, where to find them.

    The first member that names the values sets the order.
    """
    named = [(n, member) for n, member in enumerate(members) if member.features[key].names]
    orders = {}
    for number, other in named[1:]:
        if order := _order(named[0][1], other, key, notices):
            orders[number] = order
    return orders


def value_names(feature: Feature) -> list[str]:
    """Empty unless this is a vector whose every value has a name of its own."""
    names = flat_names(feature.names)
    if len(set(names)) < len(names) and isinstance(feature.names, Mapping):
        names = [f"{part}.{n}" for part, own in feature.names.items() for n in flat_names(own)]
    is_named = feature.is_numeric and feature.shape == (len(names),) == (len(set(names)),)
    return names if is_named else []


def _order(first: Source, other: Source, key: str, notices: Notices) -> list[int] | None:
    model, feature = first.features[key], other.features[key]
    ours, theirs = value_names(model), value_names(feature)
    if not ours or not theirs:
        if is_reordered(model, feature):
            raise _clash(first, other, f"the order of {key}", str(model.names), str(feature.names))
        return None
    if ours == theirs:
        return None
    difference = f"{key} is {ours} in {first.name} but {theirs} in {other.name}."
    if set(ours) != set(theirs):
        remedy = "If that is wrong, give them the same names in meta/info.json."
        message = f"{difference} The values are matched by position. {remedy}"
        notices.add("other-names", message, feature=key)
        return None
    notices.add("reordered-names", f"{difference} The values are matched by name.", feature=key)
    return [theirs.index(name) for name in ours]


def _kind(feature: Feature | None) -> str:
    if feature is None:
        return "absent"
    if feature.is_camera:
        return f"depth in {feature.unit}" if feature.unit else "a camera"
    return f"{feature.dtype} {list(feature.shape)}"


def _clash(first: Source, other: Source, what: str, ours: str, theirs: str) -> DataError:
    return DataError(
        f"{what} is {ours} in {first.name} but {theirs} in {other.name}. Only datasets with the "
        'same rate and features can be concatenated; "roboreel convert" can drop a feature, and'
        " views can resample, rename and select.",
        "sources-differ",
    )
