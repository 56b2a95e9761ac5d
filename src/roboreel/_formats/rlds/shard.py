"""One TFRecord file with its cached index."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from roboreel._formats.rlds import indexing
from roboreel._formats.rlds.example import parse_values
from roboreel._formats.rlds.schema import Field, Schema
from roboreel._formats.rlds.tensors import Array, Stored
from roboreel.formats import DataError, File, Record, digest, remembered


class Shard:
    """A pickle leaves the index behind, since the cache has it.

    Attributes:
        listed: How many records dataset_info.json says it has, if that says.
    """

    def __init__(self, file: File, schema: Schema, listed: int | None) -> None:
        self.file, self.listed, self._schema = file, listed, schema
        self.version = f"{file.version} {digest(indexing.VERSION, file.size, schema)}"
        self._index: Record | None = None

    def index(self, checkpoint: Callable[[], object] = bool) -> Record:
        if self._index is None:
            self._index = remembered(
                f"RLDS index of {self.file.path}",
                self.version,
                lambda: indexing.index_shard(self.file, self._schema, checkpoint),
            )
        return self._index

    @property
    def lengths(self) -> Array:
        """The steps of each record that was found."""
        return self.index().arrays["lengths"]

    @property
    def count(self) -> int:
        """Its episodes, with those that are lost."""
        has_rest = self.index().facts["end"] is not None or not self.file.size
        return max(self.listed or 0, len(self.lengths) + (has_rest and self.listed is None))

    def fault(self, record: int) -> DataError | None:
        facts, found = self.index().facts, len(self.lengths)
        if record < found:
            fault = facts["faults"].get(str(record))
            return DataError(*fault) if fault else None
        if facts["end"]:
            return DataError(*facts["end"])
        listed = f", but dataset_info.json lists {self.listed}" if self.listed else ""
        return DataError(f"the file is cut off: it has {found} records{listed}.", "cut-off")

    def has(self, field: Field) -> bool:
        """Whether any record holds the field."""
        arrays = self.index().arrays
        if (images := arrays.get(f"images {field.path}")) is not None:
            return bool(len(images))
        return bool(arrays[f"places {field.keys['values']}"].any())

    def stored(self, field: Field, record: int) -> Stored | None:
        """None if the record lacks the field."""
        stored = {}
        for role, key in field.keys.items():
            offset, rest = self.index().arrays[f"places {key}"][record].tolist()
            if not offset:
                return None
            data = indexing.read_place(self.file, offset, rest)
            stored[role] = parse_values(data, (0, len(data)))
        return stored

    def require(self, field: Field, record: int) -> Stored:
        if (stored := self.stored(field, record)) is None:
            raise DataError(f"the record has no {field.path}.", "missing-column")
        return stored

    def frames(self, camera: Field, record: int) -> range:
        """A record's images, numbered through the whole shard."""
        return range(*self.index().arrays[f"starts {camera.path}"][record : record + 2].tolist())

    def is_still(self, camera: Field, frames: range) -> bool:
        """Whether these images all have one size and checksum."""
        marks = self.index().arrays[f"images {camera.path}"][frames.start : frames.stop, 1]
        return bool(len(marks) and (marks == marks[0]).all())

    def image(self, camera: Field, frame: int) -> bytes:
        return indexing.read_place(self.file, *self._place(camera, frame))

    def prefetch(self, camera: Field, frame: int) -> None:
        offset, rest = self._place(camera, frame)
        self.file.prefetch(offset, rest >> 32)

    def _place(self, camera: Field, frame: int) -> list[int]:
        place: list[int] = self.index().arrays[f"images {camera.path}"][frame].tolist()
        return place

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": None}
