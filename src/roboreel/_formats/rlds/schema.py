"""features.json: the type, shape and encoding of what a record holds."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from roboreel.formats import DataError, limits

STEPS = "steps/"
_NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_NUMBERS += ["bool", "float16", "float32", "float64"]
_TEXTS = ("string", "str", "str_", "object", "object_", "bytes")
_OLD_KINDS = {"FeaturesDict": "featuresDict", "Dataset": "sequence", "Scalar": "tensor"}
_OLD_KINDS |= {"ClassLabel": "classLabel", "BBoxFeature": "boundingBox"}
_LEAST_SIDE = 16

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Field:
    """A leaf of features.json.

    Attributes:
        path: Its key in a record.
        dtype: A NumPy name, or "string".
        shape: That of one tensor or image. None is a size that varies.
        encoding: "none", "bytes", "zlib" or "image".
        lists: The lengths of the sequences around it, other than the steps.
    """

    path: str
    dtype: str
    shape: Shape = ()
    encoding: str = "none"
    lists: Shape = ()

    @property
    def name(self) -> str:
        return self.path.removeprefix(STEPS)

    @property
    def dimensions(self) -> Shape:
        return self.lists + self.shape

    @property
    def varies(self) -> bool:
        return None in self.dimensions and self.encoding != "image"

    @property
    def width(self) -> int:
        """The values in one tensor, without its dimensions that vary."""
        return math.prod(size for size in self.shape if size is not None)

    @property
    def is_depth(self) -> bool:
        if self.encoding == "image":
            return self.dtype != "uint8"
        return "depth" in self.name.lower() and self.shape[2:] in ((), (1,))

    @property
    def is_camera(self) -> bool:
        """Many datasets store images as plain tensors."""
        if self.encoding == "image":
            return True
        if len(self.shape) < 2 or self.lists or self.varies or self.dtype in ("string", "bool"):
            return False
        is_colour = self.dtype == "uint8" and self.shape[2:] == (3,)
        return (is_colour or self.is_depth) and all((n or 0) >= _LEAST_SIDE for n in self.shape[:2])

    @property
    def keys(self) -> dict[str, str]:
        """Its keys in a record: of the "values", and perhaps of "lengths" or "shapes"."""
        if len(self.lists) + self.path.startswith(STEPS) > 1:
            return {
                "values": f"{self.path}/ragged_flat_values",
                "lengths": f"{self.path}/ragged_row_lengths_0",
            }
        if self.shape.count(None) > 1 and self.encoding != "image":
            return {"values": f"{self.path}/value", "shapes": f"{self.path}/shape"}
        return {"values": self.path}


@dataclass
class Schema:
    """`unreadable` has the reason for each name within a step that no sample can hold."""

    steps: list[Field] = field(default_factory=list)
    episode: list[Field] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def parse_schema(document: dict[str, Any]) -> Schema:
    try:
        leaves = list(_leaves(document, ()))
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"expected features as TFDS writes them ({type(error).__name__}: {error}).",
            "bad-metadata",
        ) from error
    schema = Schema()
    for leaf in leaves:
        if not (leaf.path.startswith(STEPS) and leaf.lists):
            schema.episode += [] if _obstacle(leaf) or leaf.encoding == "image" else [leaf]
        elif reason := _obstacle(leaf := replace(leaf, lists=leaf.lists[1:])):
            schema.unreadable[leaf.name] = reason
        else:
            schema.steps.append(leaf)
    if not schema.steps:
        raise DataError('there is no sequence called "steps", so this is not RLDS.', "bad-metadata")
    return schema


def _leaves(node: dict[str, Any], names: tuple[str, ...], lists: Shape = ()) -> Iterator[Field]:
    limits.enforce("The depth of the features", len(names) + len(lists), limits.NESTING // 2)
    path, (kind, content) = "/".join(names), _content(node)
    if kind == "featuresDict":
        children = content.get("features", {})
        for name in sorted(children):
            yield from _leaves(children[name], (*names, name), lists)
    elif kind == "sequence":
        yield from _leaves(content["feature"], names, (*lists, _size(content.get("length"))))
    elif kind in ("tensor", "image", "audio", "boundingBox"):
        shape = content.get("shape", ())
        sizes = shape.get("dimensions", ()) if isinstance(shape, dict) else shape
        dtype = str(content["dtype"]).removeprefix("tf.").replace("bool_", "bool")
        encoding = "image" if kind == "image" else str(content.get("encoding") or "none").lower()
        dtype = "string" if dtype in _TEXTS else dtype
        leaf = Field(path, dtype, tuple(map(_size, sizes)), encoding, lists)
        count = math.prod(size or 1 for size in leaf.lists[1:] + leaf.shape)
        limits.enforce(f"The size of {path}", min(count, 2**63), limits.FEATURE_VALUES)
        yield leaf
    else:
        yield Field(path, {"text": "string", "classLabel": "int64"}.get(kind, kind), lists=lists)


def _content(node: dict[str, Any]) -> tuple[str, Any]:
    """TFDS before 4.5 named a class, and gave its arguments."""
    if "type" not in node and "jsonFeature" not in node:
        (kind,) = (key for key, value in node.items() if isinstance(value, dict))
        return kind, node[kind]
    name = str(node.get("type") or node["pythonClassName"]).rpartition(".")[2]
    kind = _OLD_KINDS.get(name, name.lower())
    content = node["content"] if "type" in node else node["jsonFeature"]["json"]
    content = json.loads(content) if isinstance(content, str) else content
    is_bare = kind == "featuresDict" and "proto_cls" not in node
    return kind, {"features": content} if is_bare else content


def _size(given: Any) -> int | None:
    return None if given is None or int(given) < 0 else int(given)


def _obstacle(leaf: Field) -> str | None:
    if leaf.dtype not in (*_NUMBERS, "string"):
        return f"its type is {leaf.dtype}"
    if leaf.encoding not in ("none", "bytes", "zlib", "image"):
        return f"its encoding is {leaf.encoding}"
    if leaf.encoding == "image":
        if leaf.lists or len(leaf.shape) not in (2, 3):
            return "it is a list of images"
        if leaf.shape[2:] == (2,):
            return "it is an image of two channels"
        is_deep_colour = leaf.is_depth and leaf.shape[2:] not in ((), (1,), (None,))
        return f"it is a colour image of {leaf.dtype}" if is_deep_colour else None
    if leaf.dtype == "string" and leaf.path.startswith(STEPS) and set(leaf.dimensions) - {1}:
        return "it is a list of texts"
    if leaf.lists and None in leaf.dimensions[1:]:
        return "it is a list whose entries vary in size"
    return "it holds no values" if 0 in leaf.dimensions else None
