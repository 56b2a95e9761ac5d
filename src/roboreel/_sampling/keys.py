"""The features that a dataset gives: those asked for, the standard ones, and their pad masks."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from roboreel._core.arguments import require_list
from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature, has_pad_mask, pad_key
from roboreel._source.source import Source


def choose_features(
    source: Source, keys: Iterable[str] | None, windows: Collection[str]
) -> dict[str, Feature]:
    if isinstance(keys, Mapping) and any(
        key not in windows and isinstance(each, range | list | tuple) for key, each in keys.items()
    ):
        raise UsageError(f"keys is a list of features, not {keys!r:.80}. Did you mean windows=?")
    named = list(source.features) if keys is None else require_list("keys", keys)
    named = [key for key in named if key != "task"]
    features = {key: source.feature(key) for key in [*named, *STANDARD_FEATURES]}
    masks = [pad_key(key) for key in features if has_pad_mask(key, source.features)]
    features |= {mask: source.features[mask] for mask in masks}
    for key in windows:
        source.feature(key)
        if key not in features:
            raise UsageError(f"{key} has a window, but is not among keys. Add it there.")
    return features
