"""The fields of the steps as the records really hold them."""

from __future__ import annotations

from dataclasses import replace

from roboreel._formats.rlds import known, tensors
from roboreel._formats.rlds.catalog import Catalog
from roboreel._formats.rlds.example import BYTES
from roboreel._formats.rlds.schema import Field, Schema
from roboreel.formats import DataError, limits

_ZLIB_STARTS = (b"\x78\x01", b"\x78\x9c", b"\x78\xda")


def usable_fields(
    dataset: str, schema: Schema, catalog: Catalog
) -> tuple[list[Field], dict[str, str]]:
    """Those that samples can hold, and the reason for each other name."""
    fields, reasons = [], dict(schema.unreadable)
    for field in schema.steps:
        if not catalog.first(1):
            fields.append(field)
        elif not any(shard.has(field) for shard in catalog.shards):
            reasons[field.name] = "no record holds it"
        elif found := field if field.is_camera else _as_stored(dataset, field, catalog):
            fields.append(found)
        else:
            reasons[field.name] = "it holds bytes that are not text"
    return fields, reasons


def _as_stored(dataset: str, field: Field, catalog: Catalog) -> Field | None:
    may_hide = known.hides_floats(dataset, field.path) and field.encoding == "none"
    if field.lists or not (may_hide or field.dtype == "string"):
        return field
    shard, record = catalog.find(catalog.first(1)[0])
    values = (shard.stored(field, record) or {}).get("values")
    if values is None or values.kind != BYTES or not values.spans:
        return field
    item = values.items()[0]
    try:
        if may_hide and item.startswith(_ZLIB_STARTS):
            count = len(tensors.inflated(item, limits.FEATURE_VALUES)) // 4
            return replace(field, dtype="float32", shape=(max(count, 1),), encoding="zlib")
        item.decode()
    except (DataError, UnicodeDecodeError):
        return None
    return field
