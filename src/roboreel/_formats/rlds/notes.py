"""What `roboreel inspect` says about a dataset beside its features."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from roboreel._formats.arrays.keys import ACTION, key_of
from roboreel._formats.rlds.cameras import Camera, stored_unit
from roboreel._formats.rlds.schema import Field


def about_fields(fields: Sequence[Field], keys: Sequence[str]) -> Iterator[str]:
    parts = [field.name for field in fields if key_of(field.name).startswith(f"{ACTION}.")]
    if parts and ACTION not in keys:
        yield f"The action is in parts. Join them in your order with actions: [{', '.join(parts)}]."
    if rounded := [f.name for f in fields if (f.dtype, f.encoding) == ("float64", "none")]:
        yield f"TFDS stored these float64 values with float32's precision: {', '.join(rounded)}."
    for field in (field for field in fields if field.varies):
        sizes = key_of(field.name) + ("_length" if field.dimensions.count(None) == 1 else "_shape")
        yield f"{key_of(field.name)} varies in size. It is padded with zeros; {sizes} is the size."


def about_cameras(
    cameras: Mapping[str, Camera], placeholders: Mapping[str, int], episodes: int
) -> Iterator[str]:
    """`placeholders` counts, among the first `episodes`, those that lack each camera."""
    for key, camera in cameras.items():
        if count := placeholders[key]:
            yield f"{key} is a black placeholder in {count} of the first {episodes} episodes."
        if camera.unit:
            yield f"{key} states no unit, and is taken to be stored in {stored_unit(camera.field)}."
        elif camera.field.shape[2:] == (4,):
            yield f"{key} has a fourth channel, which is left out."
