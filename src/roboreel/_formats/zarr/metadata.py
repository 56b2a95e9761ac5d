"""An array's description, from .zarray (version 2) or zarr.json (version 3)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roboreel.formats import DataError, limits

Steps = tuple[tuple[str, dict[str, Any]], ...]
"""Codecs with their settings, in the order in which they decode."""


@dataclass(frozen=True)
class Shards:
    """Files that each hold `counts` chunks along each axis, and an index of those."""

    counts: tuple[int, ...]
    index_codecs: Steps
    has_index_first: bool


@dataclass(frozen=True)
class Metadata:
    """
    Attributes:
        axes: The order in which a chunk's axes are stored.
        prefix, separator: A file's name is `prefix`, then its indices with `separator` between.
    """

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]
    codecs: Steps
    fill_value: Any
    axes: tuple[int, ...]
    prefix: str
    separator: str
    shards: Shards | None = None


def parse_metadata(document: dict[str, Any], place: str) -> Metadata:
    try:
        found = _version_3(document) if document["zarr_format"] == 3 else _version_2(document)
        sides = *found.shape, *found.chunks, *(found.shards.counts if found.shards else ())
        is_whole = all(type(side) is int and 0 <= side < 2**62 for side in sides)
        if not is_whole or 0 in sides[len(found.shape) :] or len(found.shape) != len(found.chunks):
            raise ValueError(f"shape {found.shape} with chunks {found.chunks}")
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise DataError(
            f"{place} does not describe an array ({type(error).__name__}: {error}).", "bad-metadata"
        ) from error
    size = math.prod(found.chunks) * found.dtype.itemsize
    limits.enforce(f"The size of a chunk of {place}", size, 2 * limits.BLOCK_BYTES)
    return found


def _version_2(document: dict[str, Any]) -> Metadata:
    steps = [document["compressor"], *reversed(document.get("filters") or [])]
    axes, dtype = range(len(document["shape"])), document["dtype"]
    return Metadata(
        tuple(document["shape"]),
        tuple(document["chunks"]),
        np.dtype(dtype if isinstance(dtype, str) else list(map(tuple, dtype))),
        tuple((str(step["id"]), step) for step in steps if step),
        document.get("fill_value"),
        tuple(axes[::-1] if document["order"] == "F" else axes),
        "",
        str(document.get("dimension_separator") or "."),
    )


def _version_3(document: dict[str, Any]) -> Metadata:
    naming, shape = document["chunk_key_encoding"], tuple(document["shape"])
    is_old = naming["name"] == "v2"
    separator = str(naming.get("configuration", {}).get("separator", "." if is_old else "/"))
    found = Metadata(
        shape,
        tuple(document["chunk_grid"]["configuration"]["chunk_shape"]),
        _dtype(document["data_type"]),
        (),
        document["fill_value"],
        tuple(range(len(shape))),
        "" if is_old else f"c{separator}",
        separator,
    )
    return _with_codecs(found, document["codecs"])


def _with_codecs(found: Metadata, codecs: list[dict[str, Any]]) -> Metadata:
    for name, settings in reversed(_steps(codecs)):
        if name == "sharding_indexed" and len(codecs) == 1 and found.shards is None:
            inner = tuple(settings["chunk_shape"])
            counts = tuple(a // b for a, b in zip(found.chunks, inner, strict=True))
            index = tuple(step for step in _steps(settings["index_codecs"]) if step[0] != "bytes")
            shards = Shards(counts, index, settings.get("index_location") == "start")
            found = _with_codecs(replace(found, chunks=inner, shards=shards), settings["codecs"])
        elif name == "transpose":
            found = replace(found, axes=tuple(found.axes[axis] for axis in settings["order"]))
        elif name == "bytes":
            order: Any = ">" if settings.get("endian") == "big" else "<"
            found = replace(found, dtype=found.dtype.newbyteorder(order))
        else:
            found = replace(found, codecs=((name, settings), *found.codecs))
    return found


def _steps(codecs: list[dict[str, Any]]) -> Steps:
    return tuple((str(each["name"]), each.get("configuration", {})) for each in reversed(codecs))


def _dtype(kind: Any) -> np.dtype[Any]:
    name = kind if isinstance(kind, str) else kind["name"]
    if name in ("string", "bytes", "variable_length_bytes"):
        return np.dtype(object)
    if name == "fixed_length_utf32":
        return np.dtype(f"U{kind['configuration']['length_bytes'] // 4}")
    if name in ("null_terminated_bytes", "raw_bytes"):
        return np.dtype(f"S{kind['configuration']['length_bytes']}")
    return np.dtype(str(name))
