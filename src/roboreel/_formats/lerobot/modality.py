"""meta/modality.json, in which GR00T names the parts of a dataset's features."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from roboreel._core.errors import DataError, UsageError, located
from roboreel._core.feature import Feature, flat_names
from roboreel._source.reader import Reader
from roboreel._source.source import Source
from roboreel._source.tasks import is_relabelled
from roboreel._storage.documents import read_json, to_whole
from roboreel._storage.files import File

MODALITY_PATH = "meta/modality.json"

_VECTORS = {"state": "observation.state", "action": "action"}
_PREFIXES = {"video": "observation.images.", "annotation": "annotation."}
_SPLIT = {"state": ("observation.state.", "observation."), "action": ("action.",)}
_TASK = re.compile(r"annotation\..*(task_description|language_instruction|coarse_action)")


class Part(NamedTuple):
    """A range of a feature's values. A camera or an annotation has no range.

    Attributes:
        key: The feature.
        start: The first value.
        end: The value after the last.
    """

    key: str
    start: int | None = None
    end: int | None = None


def named_parts(source: Source) -> dict[str, Part]:
    """The parts of a source by GR00T's names, such as "state.left_arm" and "video.front".

    They are those of meta/modality.json, as far as the source still has their features. Without
    that file, the state and action are divided by the names of their values into arms and
    grippers, and each colour camera is a view. Where there is no one state or action, each feature
    such as `action.left_arm` or `observation.eef_pos` is a part.

    Args:
        source: From `roboreel.open`, or any view of one.

    Examples:
        >>> roboreel.named_parts(roboreel.open("demo/lerobot"))["action.gripper"]
        Part(key='action', start=2, end=3)
    """
    if not isinstance(source, Source):
        raise UsageError(f"named_parts takes the result of roboreel.open, not {source!r:.80}.")
    readers = dict.fromkeys(source.origin(position)[0] for position in range(len(source.episodes)))
    found = {
        reader.info.name: dict(_stated(file, reader, source))
        for reader in readers
        if (file := modality_file(reader))
    }
    stated: dict[str, Part] = {}
    for dataset, parts in found.items():
        for name, part in parts.items():
            if stated.setdefault(name, part) != part:
                raise DataError(
                    f"{name} is {part} in {dataset}/{MODALITY_PATH}, but {stated[name]} in an"
                    " earlier dataset. Open them apart.",
                    "bad-metadata",
                )
    if is_relabelled(source):
        stated |= {name: Part("task_index") for name in stated if _TASK.fullmatch(name)}
    kinds = {_kind(name) for name in stated}
    return stated | {name: part for name, part in default_parts(source) if _kind(name) not in kinds}


def default_parts(source: Source) -> Iterator[tuple[str, Part]]:
    vectors = {
        key: feature
        for key, feature in source.features.items()
        if feature.is_numeric and len(feature.shape) == 1 and feature.shape[0]
    }
    for kind, key in _VECTORS.items():
        if key in vectors:
            yield from ((f"{kind}.{name}", Part(key, *span)) for name, span in _limbs(vectors[key]))
        else:
            yield from _whole_features(kind, vectors)
    for key in source.camera_keys:
        if not source.features[key].unit:
            yield f"video.{key.removeprefix(_PREFIXES['video'])}", Part(key)
    yield "annotation.human.task_description", Part("task_index")


def modality_document(parts: Mapping[str, Part]) -> dict[str, dict[str, Any]]:
    document: dict[str, dict[str, Any]] = {kind: {} for kind in (*_VECTORS, *_PREFIXES)}
    for full_name, part in parts.items():
        kind, name = full_name.split(".", 1)
        span = {"start": part.start, "end": part.end} if kind in _VECTORS else {}
        key = {} if part.key == _VECTORS.get(kind) else {"original_key": part.key}
        document[kind][name] = span | key
    return document


def modality_file(reader: Reader) -> File | None:
    folder = reader.extras().folder
    return folder.file(MODALITY_PATH) if folder and folder.has(MODALITY_PATH) else None


def _stated(file: File, reader: Reader, source: Source) -> Iterator[tuple[str, Part]]:
    document = read_json(file)
    for kind in (*_VECTORS, *_PREFIXES):
        entries = document.get(kind) or {}
        if not isinstance(entries, dict) or not all(isinstance(e, dict) for e in entries.values()):
            raise DataError(f'{file.path}: "{kind}" should map names to objects.', "bad-metadata")
        for name, entry in entries.items():
            stored = str(entry.get("original_key") or _VECTORS.get(kind) or _PREFIXES[kind] + name)
            if (key := _key_now(stored, reader, source)) is None:
                continue
            with located(f"{file.path}: {kind}.{name}"):
                span = _span(entry, key, source.features[key]) if kind in _VECTORS else ()
            yield f"{kind}.{name}", Part(key, *span)


def _key_now(key: str, reader: Reader, source: Source) -> str | None:
    """Where a view has a stored feature. None if it has dropped or reshaped it."""
    if (stored := reader.info.features.get(key)) is None:
        return None
    if (now := source.features.get(key)) is None:
        return next((new for new, feature in source.features.items() if feature is stored), None)
    return key if now.is_camera or (now.shape, now.names) == (stored.shape, stored.names) else None


def _span(entry: dict[str, Any], key: str, feature: Feature) -> tuple[int, ...]:
    start, end = to_whole(entry.get("start"), "start"), to_whole(entry.get("end"), "end")
    if not start < end <= (width := math.prod(feature.shape)):
        raise DataError(
            f"{start} to {end} is no range within the {width} values of {key}. Correct it.",
            "bad-metadata",
        )
    return start, end


def _whole_features(kind: str, vectors: Mapping[str, Feature]) -> Iterator[tuple[str, Part]]:
    for prefix in _SPLIT[kind]:
        if keys := [key for key in vectors if key.startswith(prefix)]:
            for key in keys:
                yield f"{kind}.{key.removeprefix(prefix)}", Part(key, 0, *vectors[key].shape)
            return


def _limbs(feature: Feature) -> Iterator[tuple[str, tuple[int, int]]]:
    names, (width,) = flat_names(feature.names), feature.shape
    labels = map(_limb, names) if len(names) == width else ["single_arm"] * width
    start, seen = 0, list[str]()
    for label, run in itertools.groupby(labels):
        seen.append(label)
        end, count = start + len(list(run)), seen.count(label)
        yield label if count == 1 else f"{label}_{count}", (start, end)
        start = end


def _limb(name: str) -> str:
    side = re.search(r"(?<![a-z])(left|right)", name.lower())
    if re.search("grip|finger|jaw", name.lower()):
        return f"{side[1]}_gripper" if side else "gripper"
    return f"{side[1]}_arm" if side else "single_arm"


def _kind(name: str) -> str:
    return name.partition(".")[0]
