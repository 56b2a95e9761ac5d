"""The one set of features that a policy sees of several datasets."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature, flat_names
from roboreel._core.notices import warn
from roboreel._source.source import Source

log = logging.getLogger("roboreel")


def mixed_features(sources: Sequence[Source], size: tuple[int, int] | None) -> dict[str, Feature]:
    """Every camera, and the numbers and language that all have, as the first widest has each."""
    features, left_out = dict(STANDARD_FEATURES), []
    for key in dict.fromkeys(key for source in sources for key in source.features):
        owners = [source for source in sources if key in source.features]
        if any(source.features[key].is_camera for source in owners):
            features[key] = _camera(key, owners, size)
        elif [s.features[key].dtype for s in owners] == ["language"] * len(sources):
            features[key] = owners[0].features[key]
        elif len(owners) < len(sources) or not all(s.features[key].is_numeric for s in owners):
            left_out.append(key)
        elif key not in features:
            features[key] = _widest(key, owners)
    if left_out:
        log.info("Left out, since not all datasets have them as numbers: %s.", ", ".join(left_out))
    for key in left_out:
        if any(key in s.features and s.features[key].dtype == "language" for s in sources):
            warn(f"Not all datasets have {key}, so no language recipe gets it from any of them.")
    cameras = [set(source.camera_keys) for source in sources]
    if any(cameras) and not set.intersection(*cameras):
        warn(
            f"No camera is in all datasets: they have {[sorted(own) for own in cameras]}. Each is"
            " black where it is missing. Give the same view one name with rename."
        )
    return features


def order_by_name(key: str, source: Source, sources: Sequence[Source]) -> list[int] | None:
    """Where `source` has each dimension of the first with the same names, if that differs."""
    own = source.features[key]
    if own.shape != (len(set(names := flat_names(own.names))),):
        return None
    alike = (each.features[key] for each in sources if key in each.features)
    listed = (flat_names(feature.names) for feature in alike if feature.shape == own.shape)
    wanted = next((other for other in listed if sorted(other) == sorted(names)), names)
    return None if wanted == names else [names.index(name) for name in wanted]


def _widest(key: str, owners: Sequence[Source]) -> Feature:
    found = [source.features[key] for source in owners]
    if len({each.shape for each in found}) > 1 and any(
        len(each.shape) != 1 or each.shape == (1,) for each in found
    ):
        raise UsageError(
            f"{key} has the shapes {_by_name(owners, [each.shape for each in found])}, and only"
            " vectors can be padded. Leave it out with select."
        )
    widest = max(found, key=lambda each: each.shape)
    names = flat_names(widest.names) if len(widest.shape) == 1 else widest.names
    is_float = any("float" in each.dtype for each in found)
    dtype = "float32" if is_float else widest.dtype
    return dataclasses.replace(widest, dtype=dtype, names=names or None)


def _camera(key: str, owners: Sequence[Source], size: tuple[int, int] | None) -> Feature:
    found = [source.features[key] for source in owners]
    kinds = ["depth" if f.unit else "colour" if f.is_camera else f.dtype for f in found]
    if len(set(kinds)) > 1:
        raise UsageError(f"{key} is {_by_name(owners, kinds)}. Tell them apart with rename.")
    specs = [source.frame_spec(key, 0) for source in owners]
    if size is None and len({spec[:2] for spec in specs}) > 1:
        raise UsageError(
            f"{key} has the sizes {_by_name(owners, [spec[:2] for spec in specs])}. Set"
            " roboreel.image_size."
        )
    return dataclasses.replace(
        found[0], dtype="video", shape=(*(size or specs[0][:2]), specs[0][2])
    )


def _by_name(sources: Sequence[Source], values: Sequence[object]) -> str:
    return ", ".join(f"{v} in {s.name}" for s, v in zip(sources, values, strict=True))
