"""Many JSON messages at once: those that differ from the first in nothing but their numbers.

The first becomes a regular expression, which the others must match whole. They then have the same
commas, and each number lies a known distance from the comma on either side of it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.encodings.json import shaped
from roboreel._formats.messages.encodings.reader import Located

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|(-?[0-9][-+.0-9eE]*)')
_DIGITS = "(?:[1-9][0-9]{0,17}|[1-8][0-9]{18})"
_INTEGER = f"(?:0|-?{_DIGITS})"
"""Those that Arrow reads as Python does: all fit an int64, and -0 is not among them."""
_EXPONENT = "[eE][-+]?[0-9][0-9]?"
_NUMBER = rf"(?:(?:0|-?{_DIGITS})(?:\.[0-9]+)?(?:{_EXPONENT})?|-0\.[0-9]+(?:{_EXPONENT})?)"
_IS_NUMBER = re.compile(_NUMBER)
_SLOT = 8
"""Number n of a message is located at byte n times this."""
_MOST_NUMBERS, _MOST_BYTES = 320, 8192
"""Beyond these, the expression is slower than decoding each message."""


class _Number(NamedTuple):
    start: int
    stop: int
    is_integer: bool


class JsonTemplate:
    def __init__(self, schema: Any, messages: Ragged) -> None:
        self._messages, self._text = messages, messages.first
        if len(self._text) > _MOST_BYTES:
            raise DataError("it is too long for a template.", "over-limit")
        self._numbers: list[_Number] = []
        tokens = (token for token in _TOKEN.finditer(self._text) if token[1])

        def locate(written: str) -> Any:
            span, value = next(tokens).span(), json.loads(written)
            if not _IS_NUMBER.fullmatch(written):
                return value
            self._numbers.append(_Number(*span, isinstance(value, int)))
            return Located(np.dtype(type(value)), (len(self._numbers) - 1) * _SLOT)

        try:
            parsed = json.loads(self._text.decode(), parse_int=locate, parse_float=locate)
        except (ValueError, RecursionError) as error:
            raise DataError(f"it is not valid JSON ({error}).", "bad-message") from error
        if len(self._numbers) > _MOST_NUMBERS:
            raise DataError("it holds too many numbers for a template.", "over-limit")
        self.message = shaped(parsed, schema, 0)

    def read(self, leaves: Sequence[Located], dtype: np.dtype[Any]) -> tuple[Array, list[Array]]:
        """Among floats an integer is a float too, so only a result of integers tells them apart."""
        is_float = dtype.kind == "f"
        messages = self._messages
        matches = pc.match_substring_regex(messages.to_arrow(), self._pattern(is_float))
        fits = _to_numpy(matches.cast(pa.uint8()), np.uint8).view(bool)
        messages = messages if fits.all() else messages.only(np.flatnonzero(fits))
        slots = np.unique([leaf.offset // _SLOT + n for leaf in leaves for n in range(len(leaf))])
        if not slots.size:
            return fits, [np.empty((fits.sum(), 0), dtype)] * len(leaves)
        texts = self._cut(messages, slots).to_arrow(is_text=True)
        kind = np.float64 if is_float else np.int64
        values = _to_numpy(texts.cast(pa.from_numpy_dtype(kind)), kind).reshape(-1, len(slots))
        firsts = slots.searchsorted([leaf.offset // _SLOT for leaf in leaves]).tolist()
        return fits, [
            values[:, at : at + len(leaf)] for at, leaf in zip(firsts, leaves, strict=True)
        ]

    def _pattern(self, is_float: bool) -> str:
        parts, at = [], 0
        for start, stop, is_integer in self._numbers:
            parts += [
                _escaped(self._text[at:start]),
                _INTEGER if is_integer and not is_float else _NUMBER,
            ]
            at = stop
        return rf"\A{''.join(parts)}{_escaped(self._text[at:])}\z"

    def _cut(self, messages: Ragged, slots: Ints) -> Ragged:
        """The text of these numbers, message after message."""
        commas = np.flatnonzero(messages.data == ord(",")).reshape(messages.count, -1)
        edges = np.column_stack([messages.bounds[:-1], commas, messages.bounds[1:]])
        starts, stops, _ = np.array(self._numbers)[slots].T
        after = edges[0].searchsorted(stops)
        return Ragged.cut(
            messages.data,
            edges[:, after - 1] + (starts - edges[0, after - 1]),
            edges[:, after] - (edges[0, after] - stops),
        )


def _escaped(text: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in text)


def _to_numpy(values: pa.Array, dtype: Any) -> Array:
    """pyarrow's own `to_numpy` imports pandas."""
    return np.frombuffer(values.buffers()[1], dtype, len(values))
