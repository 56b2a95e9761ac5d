"""A user's table of spans, in CSV or JSON. Times stay decimal: a float would round nanoseconds."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._storage.files import File

TABLE_BYTES = 2**26
_NUMBER = re.compile(r"\+?([0-9]{1,20}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
_PLAIN_VALUE = re.compile(r"(?i)true|false|-?[0-9.]{1,30}(e[-+][0-9]{1,2})?")
_KNOWN = ("start", "end", "stop", "file", "task")


class Row(NamedTuple):
    place: str
    start: Decimal
    end: Decimal
    file: str | None
    task: str | None
    metadata: dict[str, Any]


def read_table(file: File) -> list[Row]:
    limits.enforce(f"The size of {file.path}", file.size, TABLE_BYTES)
    if file.path.lower().endswith((".xlsx", ".xls", ".ods", ".numbers")):
        raise _bad(f'{file.path} is a spreadsheet. Save it as "CSV UTF-8", and give that file.')
    text, is_json = file.text(), file.path.lower().endswith((".json", ".jsonl"))
    if file.path.lower().endswith(".jsonl"):
        text = "[" + re.sub(r"\}(?=[ \t\r]*\n\s*\{)", "},", text) + "]"
    rows = [_row(*each) for each in (_json_cells if is_json else _csv_cells)(file.path, text)]
    if not rows:
        raise _bad(f"{file.path} lists no span. Add a row for each episode.")
    return rows


def _json_cells(path: str, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        entries, exact = json.loads(text), json.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise _bad(f"{path} is not valid JSON: {error}.") from error
    if isinstance(entries, dict) and len(keys := [k for k in entries if _is_rows(entries[k])]) == 1:
        entries, exact = entries[keys[0]], exact[keys[0]]
    if not _is_rows(entries):
        raise _bad(f'{path} should be a list such as [{{"start": 1.5, "end": 9}}].')
    for number, (entry, written) in enumerate(zip(entries, exact, strict=True), 1):
        place = f"{path}, entry {number}"
        cells, as_written = (
            dict(zip(_names(place, [*each]), each.values(), strict=True))
            for each in (entry, written)
        )
        yield place, cells | {key: as_written[key] for key in ("start", _end_column(cells))}


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _csv_cells(path: str, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    text = re.sub(r"\Asep=[,;\t]", "", text)  # Excel's way to name the delimiter.
    head = next((line for line in text.splitlines() if re.search(r"\w", line)), "")
    delimiter = max(",;\t", key=head.count)
    lines = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    names = list[str]()
    try:
        for line in lines:
            place, cells = f"{path}, line {lines.line_num}", [cell.strip() for cell in line]
            if not any(cells):
                continue
            if not names:
                names = _names(place, cells)
            elif any(cells[len(names) :]) or len(cells) < len(
                "\n".join(names).rstrip().split("\n")
            ):
                raise _bad(f"{place} has {len(cells)} cells, but the header has {len(names)}.")
            else:
                yield place, _typed(dict(zip(names, cells, strict=False)), delimiter == ";")
    except csv.Error as error:
        raise _bad(f"{path}, line {lines.line_num} is not valid CSV: {error}.") from error


def _typed(cells: dict[str, str], has_decimal_comma: bool) -> dict[str, Any]:
    """Further columns hold numbers and booleans where they look like them."""
    typed: dict[str, Any] = {name: cell for name, cell in cells.items() if name}
    for name, cell in typed.items():
        number = cell.replace(",", ".") if has_decimal_comma else cell
        if name in ("start", _end_column(cells)):
            typed[name] = number
        elif name not in _KNOWN and _PLAIN_VALUE.fullmatch(number):
            with contextlib.suppress(ValueError):
                typed[name] = json.loads(number.lower())
    return typed


def _names(place: str, written: list[str]) -> list[str]:
    names = [n.strip().lower() if n.strip().lower() in _KNOWN else n.strip() for n in written]
    if "start" not in names or not {"end", "stop"} & {*names}:
        raise _bad(f"{place} should name the columns start and end, but has {written!r:.200}.")
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise _bad(f"{place} names the column {twice[0]!r} twice. Rename one.")
    return names


def _end_column(cells: dict[str, Any]) -> str:
    """Beside `end`, `stop` is the episode's stop mark."""
    return "end" if "end" in cells else "stop"


def _row(place: str, cells: dict[str, Any]) -> Row:
    start, end = (_time(place, name, cells.pop(name)) for name in ("start", _end_column(cells)))
    if end <= start:
        raise _bad(f"{place} ends at {end}, which is not after its start at {start}.")
    file, task = (cells.pop(name, None) for name in ("file", "task"))
    file, task = (None if each is None else str(each).strip() or None for each in (file, task))
    file = file and file.replace("\\", "/").removeprefix("./").rstrip("/")
    return Row(place, start, end, file, task, cells)


def _time(place: str, name: str, cell: Any) -> Decimal:
    if not _NUMBER.fullmatch(text := str(cell).strip()):
        raise _bad(f"{place}: {name} should be a number such as 12.5, but is {cell!r:.80}.")
    time = Decimal(text)
    if time > 10**9 and len(time.as_tuple().digits) < 10:
        raise _bad(
            f"{place}: {name} is {text}, which a spreadsheet may have rounded. Write it in full."
        )
    return time


def _bad(message: str) -> DataError:
    return DataError(message, "bad-table")
