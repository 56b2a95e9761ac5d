"""The first look at a dataset: each episode's rate and first messages, and what they decide."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roboreel._core.clip import FrameSpec
from roboreel._core.errors import DataError, UsageError, suggest
from roboreel._core.feature import PADDED, STANDARD_FEATURES, Feature, pad_key
from roboreel._core.notices import Notices
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.span import WHOLE, Span
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.messages.point_clouds import AXES, read_cloud
from roboreel._formats.messages.rotation_forms import form_names
from roboreel._formats.messages.selectors import Numbers
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.tf.poses import NAMES
from roboreel._formats.messages.timing import refuse_leap
from roboreel._formats.messages.vectors import Dimensions, first_dimensions
from roboreel._source.points import DRAWN_FROM

_SUSPECT_RATE = 0.2

Facts = dict[str, Any]
"""Plain JSON values, so that they can be cached."""


def survey_rate(streams: Streams, span: Span = WHOLE) -> Facts:
    """It needs the pacing stream alone, so an episode that lacks another still counts."""
    pace = span.cut(streams.paced(span), math.inf)
    if streams.mapping.fps is None:  # A leap would spoil the rate of the whole dataset.
        refuse_leap([pace])
    duration = int(pace.stamps[-1] - pace.stamps[0])
    return {
        "stream": pace.stream,
        "intervals": len(pace.stamps) - 1,
        "duration": duration,
        "median": pace.median_interval,
    }


def survey_shapes(streams: Streams) -> Facts:
    dimensions = functools.partial(_dimensions, streams)
    mapping = streams.mapping
    camera_streams = {key: streams.camera(camera) for key, camera in mapping.cameras.items()}
    return {
        "topics": list(streams.recording.topics),
        "vectors": {key: list(map(dimensions, each)) for key, each in mapping.vectors.items()},
        "cameras": {
            key: [*camera.describe(), camera.is_video] for key, camera in camera_streams.items()
        },
    }


def _dimensions(streams: Streams, numbers: Numbers) -> Dimensions | None:
    if numbers.tf:
        if unknown := [name for name in numbers.names or () if name not in NAMES]:
            raise UsageError(f"A pose has no value {unknown[0]!r}. {suggest(unknown[0], NAMES)}")
        streams.chain(numbers, WHOLE)
        return Dimensions(numbers.names or NAMES, True, True, [])
    if (field := streams.field(numbers)) is None:
        return None
    if numbers.points:
        read_cloud(field.topic, field.topic.first(), numbers.names or AXES)
        return Dimensions(numbers.names or AXES, True, True, [])
    if sound := streams.sound(numbers):
        return Dimensions([f"channel_{n}" for n in range(sound.channels)], True, True, [])
    return first_dimensions(*field, numbers.names)


@dataclass(frozen=True)
class Plan:
    """What every episode of a dataset is aligned to."""

    fps: float
    is_own_rate: bool
    """Whether `fps` is that of the recordings, so that they may be paired step for step."""
    vectors: dict[str, list[Dimensions]]
    cameras: dict[str, tuple[FrameSpec, str | None, bool]]
    """Each one's format, depth unit, and whether it is video."""

    def features(self, mapping: McapMapping, depth_unit: str | None) -> dict[str, Feature]:
        features = {}
        for key, parts in self.vectors.items():
            names = _names(mapping.vectors[key], parts)
            features[key] = Feature(mapping.dtype(key), (len(names),), names)
            if first := mapping.padded.get(key):
                count = first.last or first.points or 0
                info = {PADDED: True} | ({DRAWN_FROM: key} if first.points else {})
                features[key] = Feature(mapping.dtype(key), (count, len(names)), names, info=info)
                features[pad_key(key)] = Feature("bool", (count,))
        for key, (found, unit, is_video) in self.cameras.items():
            axes = ["height", "width", "channels"]
            features[key] = Feature(
                "video" if is_video else "image", found.shape, axes, unit and (depth_unit or unit)
            )
        return features | dict(STANDARD_FEATURES)


def make_plan(
    name: str,
    mapping: McapMapping,
    rates: Sequence[Facts],
    shapes: Sequence[Facts],
    notices: Notices,
) -> Plan:
    """`shapes` are those of the first episodes, enough to have met every held topic if possible."""
    vectors: dict[str, list[Dimensions]] = {key: [] for key in mapping.vectors}
    for key, streams in mapping.vectors.items():
        for place, numbers in enumerate(streams):
            known = next(filter(None, (each["vectors"][key][place] for each in shapes)), None)
            vectors[key].append(Dimensions(*known) if known else _of_initial(numbers))
            if not known:
                notices.add(
                    "silent-topic",
                    f"{name}: {numbers.selector} has no message in any episode, so it is always its"
                    f" initial. {suggest(numbers.topic.partition('.')[0], shapes[0]['topics'])}",
                    feature=numbers.selector,
                )
    cameras = {
        key: (FrameSpec(*found), unit, is_video)
        for key, (found, unit, is_video) in shapes[0]["cameras"].items()
    }
    return Plan(*_rate(name, mapping.fps, rates, notices), vectors, cameras)


def _rate(
    name: str, asked: float | None, rates: Sequence[Facts], notices: Notices
) -> tuple[float, bool]:
    duration = sum(each["duration"] for each in rates)
    stream = rates[0]["stream"]
    medians = [each["median"] for each in rates if each["median"]]
    mean = SECOND * sum(each["intervals"] for each in rates) / duration if duration else 0.0
    usual = SECOND / float(np.median(medians)) if medians else mean
    if asked is not None:
        is_own = not duration or any(
            abs(rate - asked) <= min(0.5, 0.1 * asked) for rate in (mean, usual)
        )
        return int(asked) if asked % 1 == 0 else asked, is_own
    if not 0.5 < mean < 1e6:
        raise DataError(
            f"{name}: {stream} has {mean:.3g} messages a second, which gives no frame rate. Set "
            "fps in the mapping, or check its clock.",
            "rate",
        )
    if abs(usual - mean) > _SUSPECT_RATE * usual:
        notices.add(
            "uneven-rate",
            f"{name}: {stream} averages {mean:.1f} Hz, but its usual interval tells {usual:.1f} Hz."
            f" It is read at {round(mean)} fps; set fps: {round(usual)} in the mapping if that is"
            " meant.",
        )
    return round(mean), True


def _of_initial(numbers: Numbers) -> Dimensions:
    names = numbers.names or [f"[{n}]" for n in range(len(numbers.initial))]
    return Dimensions(names, False, False, [])


def _names(streams: Sequence[Numbers], parts: Sequence[Dimensions]) -> list[str]:
    """The messages' own names where these are distinct; else each after its topic."""
    parts = [
        part._replace(names=form_names(stream, part.names))
        for stream, part in zip(streams, parts, strict=True)
    ]
    own = [name for part in parts for name in part.names]
    if len(set(own)) == len(own) and all(part.are_labels for part in parts):
        return own
    return [
        (
            f"{stream.selector}.{name}"
            if part.are_labels
            else f"{stream.topic.partition('.')[0].partition('[')[0]}.{name}"
        )
        for stream, part in zip(streams, parts, strict=True)
        for name in part.names
    ]
