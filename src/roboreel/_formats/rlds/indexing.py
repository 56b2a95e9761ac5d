"""One pass over a shard, which checks every record and notes where each value and image lies.

A place is two numbers: the offset, and the size above a 32-bit checksum. So what is read later is
checked too, without the rest of its record.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from roboreel._formats.rlds import tensors
from roboreel._formats.rlds.example import BYTES, Span, Values, find_features, parse_values
from roboreel._formats.rlds.schema import Field, Schema
from roboreel._formats.rlds.tfrecord import FramingError, Payload, read_records
from roboreel.formats import DataError, File, Record, limits

VERSION = 1
_LOW = 0xFFFFFFFF


def read_place(file: File, offset: int, rest: int) -> bytes:
    data = file.read(offset, rest >> 32)
    if xxh3_64_intdigest(data) & _LOW != rest & _LOW:
        raise DataError(
            f"the bytes from {offset:,} of {file.path} do not match their checksum.", "checksum"
        )
    return data


def index_shard(file: File, schema: Schema, checkpoint: Callable[[], object]) -> Record:
    """`checkpoint` is called after each record, and may raise.

    The arrays are "lengths", the places of each key by record (zero if the record lacks it),
    and for each camera the places of all its images with their counts by record.
    """
    index = _Index(schema)
    try:
        for payload in read_records(file):
            index.add(payload)
            checkpoint()
    except FramingError as error:
        index.facts["end"] = [error.problem, error.code]
    return index.record()


class _Index:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.cameras = schema, [field for field in schema.steps if field.is_camera]
        others = [field for field in schema.steps if not field.is_camera] + schema.episode
        self.facts: dict[str, Any] = {"faults": {}, "end": None, "bytes": 0, "largest": {}}
        self.lengths: list[int] = []
        self.places: dict[str, list[Span]] = {k: [] for each in others for k in each.keys.values()}
        self.images: dict[str, list[tensors.Array]] = {field.path: [] for field in self.cameras}

    def add(self, payload: Payload) -> None:
        try:
            steps, found, images = self._survey(payload)
        except DataError as error:
            self.facts["faults"][str(len(self.lengths))] = [error.problem, error.code]
            steps, found, images = 0, {}, {}
        self.facts["bytes"] += len(payload.data)
        self.lengths.append(steps)
        for key, places in self.places.items():
            places += _places(payload, [found[key]]) if key in found else [(0, 0)]
        for path, parts in self.images.items():
            parts.append(np.array(_places(payload, images.get(path, [])), np.uint64).reshape(-1, 2))

    def _survey(self, payload: Payload) -> tuple[int, dict[str, Span], dict[str, list[Span]]]:
        if not payload.is_intact:
            raise DataError(
                f"the record's data at byte {payload.offset:,} does not match its checksum.",
                "checksum",
            )
        found = find_features(payload.data)
        stored = {
            field: {role: parse_values(payload.data, found[k]) for role, k in field.keys.items()}
            for field in self.schema.steps
            if found.keys() >= set(field.keys.values())
        }
        counts = Counter(tensors.count_steps(*each) for each in stored.items())
        known = [count for count, _ in counts.most_common() if count is not None]
        if not known:
            raise DataError("the record has no steps as features.json describes them.", "damaged")
        limits.enforce("The step count of an episode", steps := known[0], limits.EPISODE_STEPS)
        for field in stored:
            if field.varies:
                self._measure(field, stored[field], steps)
        images = {f.path: _images(f, stored[f]["values"]) for f in self.cameras if f in stored}
        return steps, found, images

    def _measure(self, field: Field, stored: tensors.Stored, steps: int) -> None:
        largest = self.facts["largest"]
        with contextlib.suppress(DataError):  # It recurs for whoever asks for this field.
            shapes = {tensor.shape for tensor in tensors.varying(field, stored, steps)}
            shapes.add(largest.get(field.path, (1,) * len(field.dimensions)))
            largest[field.path] = tuple(map(max, zip(*shapes, strict=True)))

    def record(self) -> Record:
        arrays: dict[str, tensors.Array] = {"lengths": np.array(self.lengths, np.int64)}
        for key, places in self.places.items():
            arrays[f"places {key}"] = np.array(places, np.uint64).reshape(-1, 2)
        for path, parts in self.images.items():
            arrays[f"images {path}"] = np.concatenate([np.empty((0, 2), np.uint64), *parts])
            arrays[f"starts {path}"] = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        return Record(self.facts, arrays)


def _images(field: Field, values: Values) -> list[Span]:
    if field.encoding != "none":
        return values.spans if values.kind == BYTES else []
    is_as_declared = values.kind == tensors.list_kind(field)
    return values.rows(field.width) if is_as_declared else []


def _places(payload: Payload, spans: Sequence[Span]) -> list[Span]:
    view = memoryview(payload.data)
    return [
        (payload.offset + start, (stop - start) << 32 | xxh3_64_intdigest(view[start:stop]) & _LOW)
        for start, stop in spans
    ]
