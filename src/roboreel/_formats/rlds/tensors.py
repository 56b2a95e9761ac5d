"""From a feature's stored lists to arrays."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roboreel._formats.rlds.example import BYTES, FLOATS, INTEGERS, Values
from roboreel._formats.rlds.schema import Field
from roboreel.formats import DataError, cast, limits

Array = NDArray[Any]
Stored = Mapping[str, Values]
"""One field of one record, by the roles in `Field.keys`."""


def count_steps(field: Field, stored: Stored) -> int | None:
    """None if the field does not tell."""
    if "lengths" in stored:
        return stored["lengths"].size()
    if (values := stored["values"]).kind == BYTES:
        return values.size()
    return None if field.varies else values.size() // field.width


def list_kind(field: Field) -> int:
    if field.dtype == "string" or field.encoding != "none":
        return BYTES
    return FLOATS if field.dtype.startswith("float") else INTEGERS


def flat(field: Field, values: Values) -> Array:
    """All the values of a field whose tensors have one size, in one dimension."""
    if values.spans and values.kind != list_kind(field):
        found = {BYTES: "bytes", FLOATS: "floats"}.get(values.kind, "integers")
        raise DataError(f"features.json declares {field.dtype}, found {found}.", "column-type")
    if field.dtype == "string":
        return np.array([_text(item) for item in values.items()], object)
    if field.encoding != "none":
        tensors = [unpacked(field, item) for item in values.items()]
        for tensor in tensors if None not in field.shape else ():
            shaped(tensor, field.shape)
        return np.concatenate(tensors) if tensors else np.empty(0, field.dtype)
    numbers = values.numbers()
    return numbers.view(np.uint64) if field.dtype == "uint64" else cast(numbers, field.dtype)


def unpacked(field: Field, item: bytes) -> Array:
    """One tensor that is stored as its own bytes."""
    size = np.dtype(field.dtype).itemsize
    if field.encoding == "zlib":
        item = inflated(item, size * (limits.FEATURE_VALUES if field.varies else field.width))
    if len(item) % size:
        raise DataError(f"expected {field.dtype}, found {len(item):,} bytes.", "column-shape")
    return np.frombuffer(item, field.dtype)


def inflated(item: bytes, most: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(item, most + 1)
    except zlib.error as error:
        raise DataError(f"a zlib value cannot be unpacked ({error}).", "damaged") from error
    if len(data) > most or not stream.eof:
        raise DataError(f"a zlib value is cut off, or holds over {most:,} bytes.", "column-shape")
    return data


def shaped(values: Array, shape: Sequence[int | None]) -> Array:
    """One size may be None."""
    known = math.prod(size for size in shape if size is not None)
    sizes = [values.size // max(known, 1) if size is None else size for size in shape]
    if math.prod(sizes) != values.size or not all(0 <= size < 2**31 for size in sizes):
        raise DataError(
            f"expected values of shape {list(shape)}, found {values.size:,} values.", "column-shape"
        )
    limits.enforce("A shape", math.prod(size or 1 for size in sizes), limits.DATASET_ROWS)
    return values.reshape(sizes)


def varying(field: Field, stored: Stored, steps: int) -> list[Array]:
    """Each step's value of a field whose size varies."""
    values = stored["values"]
    if "lengths" in stored:
        lengths = shaped(stored["lengths"].numbers(), [steps]).astype(np.int64)
        entries = shaped(flat(field, values), [sum(lengths.tolist()), *field.dimensions[1:]])
        if (lengths < 0).any():
            raise DataError("a list has a negative length.", "column-shape")
        return np.split(entries, lengths.cumsum())[:-1]
    if field.encoding == "none" and "shapes" not in stored:
        return list(shaped(flat(field, values), [steps, *field.shape]))
    if values.size() != steps or len(values.spans) != steps:
        raise DataError(f"expected {steps} values, found {values.size()}.", "column-shape")
    shapes = [field.shape] * steps
    if "shapes" in stored:
        sizes = shaped(stored["shapes"].numbers(), [steps, len(field.shape)])
        shapes = sizes.astype(np.int64).tolist()
    pairs = zip(values.items(), shapes, strict=True)
    return [shaped(unpacked(field, item), shape) for item, shape in pairs]


def padded(tensors: Sequence[Array], shape: Sequence[int], dtype: str) -> Array:
    limits.enforce("The padded size", len(tensors) * math.prod(shape), limits.BLOCK_BYTES)
    column = np.zeros((len(tensors), *shape), dtype)
    for row, tensor in zip(column, tensors, strict=True):
        row[tuple(map(slice, tensor.shape))] = tensor
    return column


def plain(field: Field, stored: Stored) -> Any:
    """A field of the episode itself, as numbers, text and lists."""
    if field.dtype == "string":
        texts = [item.decode(errors="backslashreplace") for item in stored["values"].items()]
        return texts if field.dimensions or len(texts) != 1 else texts[0]
    if "shapes" in stored:
        return varying(field, stored, 1)[0].tolist()
    return shaped(flat(field, stored["values"]), field.dimensions).tolist()


def _text(item: bytes) -> str:
    try:
        return item.decode()
    except UnicodeDecodeError as error:
        raise DataError(f"expected UTF-8 text, found {item[:20]!r}.", "column-type") from error
