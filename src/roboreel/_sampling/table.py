"""A source's columns, read once into memory that worker processes share."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._model.source import Array, Columns, Ints, Source, starts_of
from roboreel._model.threads import core_count, map_ahead
from roboreel._storage.shared import SharedArrays, is_spawning


class Table:
    """Thread-safe. A pickle holds no values: a worker maps them, anyone else reads them again."""

    def __init__(self, source: Source, keys: Sequence[str]) -> None:
        self._source, self._keys = source, list(keys)
        positions, rows = source.settle_all(), source.num_frames
        starts = starts_of(source.lengths)
        features = {key: source.features[key] for key in keys}
        self._columns = SharedArrays(
            {
                key: ((rows, *f.value_shape), f.dtype) if f.is_numeric else ((rows,), "int64")
                for key, f in features.items()
            }
        )
        texts = {key: _TextCoder() for key, feature in features.items() if not feature.is_numeric}

        def load(part: Sequence[int]) -> tuple[int, Columns]:
            start, columns = int(starts[part[0]]), source.read(part, keys)
            for key in columns.keys() - texts:
                self._columns.write(key, start, columns[key])
            return start, {key: columns[key] for key in texts}

        parts = source.parts(positions)
        for start, columns in map_ahead(
            load, parts, threads=min(core_count(), 8) * (len(parts) > 1)
        ):
            for key, cells in columns.items():
                self._columns.write(key, start, texts[key].encode(cells))
        self._texts = {key: coder.share() for key, coder in texts.items()}

    def take(self, key: str, rows: Ints) -> Any:
        """The values at `rows`, which may have any shape: an array, or nested lists for text."""
        values = self._columns[key].take(rows, axis=0)
        return self._decode(key, values.tolist()) if key in self._texts else values

    def _decode(self, key: str, codes: list[Any] | int) -> Any:
        if isinstance(codes, list):
            return [self._decode(key, code) for code in codes]
        starts, text = self._texts[key]["starts"], self._texts[key]["text"]
        return json.loads(text[starts[codes] : starts[codes + 1]].tobytes())

    def __reduce_ex__(self, protocol: Any) -> Any:
        if is_spawning():
            return super().__reduce_ex__(protocol)
        return Table, (self._source, self._keys)


class _TextCoder:
    """Numbers the distinct cells of a string or language column, and stores each once as JSON."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    def encode(self, cells: Array) -> Ints:
        codes = self._codes
        return np.array(
            [codes.setdefault(json.dumps(cell), len(codes)) for cell in cells], np.int64
        )

    def share(self) -> SharedArrays:
        starts = starts_of(np.array([len(text) for text in self._codes], np.int64))
        text = np.frombuffer("".join(self._codes).encode(), np.uint8)
        shared = SharedArrays({"starts": (starts.shape, "int64"), "text": (text.shape, "uint8")})
        shared.write("starts", 0, starts)
        shared.write("text", 0, text)
        return shared
