"""What a writer is told to record, checked against what its folder holds."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from roboreel._core.errors import UsageError, require_choice
from roboreel._core.feature import STANDARD_FEATURES, Feature, is_reordered
from roboreel._formats.lerobot.features import parse_feature
from roboreel._formats.lerobot.info import INFO_PATH, read_info
from roboreel._formats.lerobot.writing.features import (
    writable_features,
)
from roboreel._formats.lerobot.writing.layout import VERSIONS, Layout
from roboreel._storage.files import Folder


def agreed_layout(
    folder: Folder, fps: float | None, declared: Mapping[str, Any] | None, version: str | None
) -> Layout:
    require_choice("version", version, (*VERSIONS, None))
    features = None if declared is None else writable_features(declared)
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
            if asked[key] == found[key] and is_reordered(features[key], info.features[key]):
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


def _kind(feature: Feature | None) -> str:
    if feature is None:
        return "absent"
    return f"{feature.dtype} {list(feature.shape)}" + (
        f" in {feature.unit}" if feature.unit else ""
    )
