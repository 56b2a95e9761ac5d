"""Features as they are written: what may be declared, and how cameras are encoded."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from roboreel._core.errors import DataError, UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._formats.lerobot.features import (
    declare_depth,
    depth_coding,
    depth_flags,
    parse_feature,
)
from roboreel._media.encoder import ENCODERS, Encoding


def writable_features(declared: Mapping[str, Any]) -> dict[str, Feature]:
    """Features as in info.json, or `Feature`s, checked and with the standard ones added."""
    if not isinstance(declared, Mapping):
        raise UsageError(
            f"features must map each key to its dtype and shape, not {declared!r:.80}."
        )
    features = {}
    for key, entry in declared.items():
        if not isinstance(key, str) or "/" in key or key in ("", ".", "..", "task"):
            raise UsageError(
                f'{key!r} cannot name a feature: "task" is reserved, and "/" is not allowed.'
            )
        try:
            features[key] = _writable(
                key, entry if isinstance(entry, Feature) else parse_feature(key, entry)
            )
        except DataError as error:
            raise UsageError(str(error)) from error
    return features | {
        key: f for key, f in STANDARD_FEATURES.items() if key != "timestamp" or key not in features
    }


def _writable(key: str, feature: Feature) -> Feature:
    shape = list(feature.shape)
    if key == "timestamp" and (feature.dtype not in ("float32", "float64") or shape != [1]):
        raise UsageError(
            f"timestamp is seconds, as one float32 or float64, not {feature.dtype} {shape}. Record"
            " other times under another key."
        )
    if 0 in shape and (len(shape) > 1 or not feature.is_numeric):
        raise UsageError(
            f"{key} has shape {shape}. Only a numeric feature of shape [0] may be empty."
        )
    if not feature.is_camera:
        return feature
    if shape[2] != (1 if feature.unit else 3):
        raise UsageError(
            f"{key} has {shape[2]} channels. A colour camera has 3; a depth camera has 1 and "
            '"info": {"is_depth_map": true}.'
        )
    return dataclasses.replace(
        feature,
        names=["height", "width", "channels"],
        info={**feature.info, **depth_flags(feature)},
    )


def encoding_of(key: str, feature: Feature, **chosen: Any) -> Encoding:
    """How to encode a camera: as `chosen`, else as its own info says, else as LeRobot does."""
    info = feature.info
    stated = {
        "codec": info.get("video.codec"),
        "crf": info.get("video.crf"),
        "keyframe_interval": info.get("video.g"),
    }
    settings: dict[str, Any] = {
        name: value
        for name, value in stated.items()
        if (value in [*ENCODERS] if name == "codec" else isinstance(value, int))
    }
    settings |= {name: value for name, value in chosen.items() if value is not None}
    if feature.unit:
        settings |= {"codec": "hevc", "depth": depth_coding(key, feature)}
    return Encoding(**settings)


def with_video_info(feature: Feature, fps: float, encoding: Encoding | None) -> Feature:
    """A video feature with the details that LeRobot expects. No `encoding` means copied packets."""
    height, width, channels = feature.shape
    info = {
        **feature.info,
        "video.height": height,
        "video.width": width,
        "video.channels": channels,
    }
    info |= {
        "video.fps": fps,
        "has_audio": False,
        "video.pix_fmt": info.get("video.pix_fmt", "yuv420p"),
    }
    info |= dict.fromkeys(("is_depth_map", "video.is_depth_map"), feature.unit is not None)
    if encoding is not None:
        info |= {"video.codec": encoding.codec, "video.pix_fmt": encoding.pixel_format}
        info |= {"video.g": encoding.keyframe_interval, "video.crf": encoding.crf}
        info |= declare_depth(encoding.depth) if encoding.depth else {}
    return dataclasses.replace(
        feature, info={k: v for k, v in info.items() if not k.startswith("audio.")}
    )
