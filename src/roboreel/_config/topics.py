"""The MCAP mapping behind a `shape_meta` whose keys are topics."""

from __future__ import annotations

import re
from typing import Any

from roboreel._config.camera_names import role_of
from roboreel._config.sections import ShapeMeta
from roboreel._core.errors import UsageError


def with_topics(given: dict[str, Any], meta: ShapeMeta) -> tuple[dict[str, Any], dict[str, str]]:
    """The given mapping, with a feature added for each `lerobot_key` that names a topic.

    Beside it, the feature of each such key. Cameras are added even if they are not loaded, since
    they set the steps.
    """

    if not isinstance(features := given.get("features") or {}, dict):
        raise UsageError(f"mcap.features should be a mapping, but is {features!r:.80}.")

    def is_topic(key: str) -> bool:
        return key not in features and not re.fullmatch(
            r"action|observation\..*|timestamp|(\w+_)?index", key
        )

    vectors = {
        topic: f"observation.{number}_{_as_name(topic)}"
        for number, topic in enumerate(filter(is_topic, meta.numeric_columns))
    }
    cameras = {
        image.column: f"observation.images.{_as_name(image.column)}"
        for image in meta.images
        if image.column and is_topic(image.column) and not role_of(image.column)
    }
    images = given.get("images") or []
    images = images if isinstance(images, list) else [images]
    # A mapping's own entry for "/top" has the name already.
    added = [
        topic for topic in cameras if topic not in images or _as_name(topic) != topic.strip("/")
    ]
    mapping = given | {
        "features": features | {key: [topic] for topic, key in vectors.items()},
        "images": [
            *images,
            *({"topic": topic, "name": _as_name(topic)} for topic in added),
        ],
    }
    return mapping, vectors | cameras


def _as_name(topic: str) -> str:
    return re.sub(r"\W+", "_", topic).strip("_")
