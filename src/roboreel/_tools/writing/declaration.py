"""What a writer is told to record, checked against what its folder holds."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from roboreel._core.arguments import require_choice
from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature, is_reordered
from roboreel._core.notices import warn
from roboreel._formats.lerobot.features import parse_feature
from roboreel._formats.lerobot.info import INFO_PATH, UNFINISHED, read_info
from roboreel._formats.lerobot.writing.features import (
    writable_features,
)
from roboreel._formats.lerobot.writing.layout import VERSIONS, Layout
from roboreel._source.agreement import value_names
from roboreel._storage.folders import Folder


def agreed_layout(
    folder: Folder, fps: float | None, declared: Mapping[str, Any] | None, version: str | None
) -> Layout:
    require_choice("version", version, (*VERSIONS, None))
    features = None if declared is None else writable_features(declared)
    if folder.has(UNFINISHED):
        raise UsageError(
            f'{folder.path} is an unfinished conversion. Repeat its "roboreel convert" command'
            " first, or record into a new folder."
        )
    if not folder.has(INFO_PATH):
        if fps is None or features is None:
            raise UsageError(f"{folder.path} is a new dataset, so give fps and features.")
        return Layout(version or VERSIONS[0], fps, features)

    info = read_info(folder)
    asked: dict[str, Any] = {
        "version": version or (info.version if info.version in VERSIONS else "v2.1 or v3.0"),
        "fps": fps or info.fps,
    }
    found: dict[str, Any] = {"version": info.version, "fps": info.fps}
    if features is not None:
        for key in unitless_depth(declared or {}):
            if key in info.features and (unit := info.features[key].unit):
                features[key] = dataclasses.replace(features[key], unit=unit)
        for key in sorted({*features, *info.features} - {*STANDARD_FEATURES}):
            asked[key] = _kind(features.get(key))
            found[key] = _kind(info.features.get(key))
            if asked[key] == found[key] and _is_out_of_order(
                folder, key, features[key], info.features[key]
            ):
                asked[key], found[key] = features[key].names, info.features[key].names
    for key, value in asked.items():
        if value != found[key]:
            raise UsageError(
                f"{folder.path} already holds a dataset whose {key} is {found[key]}, not {value}. "
                "Match it, or record into a new folder."
            )
    return Layout(info.version, info.fps, writable_features(info.features), dict(info.raw))


def unitless_depth(declared: Mapping[str, Any]) -> list[str]:
    """The depth cameras that state no unit."""
    plain = {k: parse_feature(k, e) for k, e in declared.items() if not isinstance(e, Feature)}
    return [key for key, f in plain.items() if f.unit and "depth_unit" not in f.info]


def _is_out_of_order(folder: Folder, key: str, declared: Feature, stored: Feature) -> bool:
    """Names that are not the stored ones at all may be another way to say the same, and warn."""
    ours, theirs = value_names(declared), value_names(stored)
    if not ours or not theirs:
        return is_reordered(declared, stored)
    if set(ours) != set(theirs):
        warn(f"{folder.path} holds {key} as {theirs}, not {ours}. It is added to by position.")
    return ours != theirs and set(ours) == set(theirs)


def _kind(feature: Feature | None) -> str:
    if feature is None:
        return "absent"
    return f"{feature.dtype} {list(feature.shape)}" + (
        f" in {feature.unit}" if feature.unit else ""
    )
