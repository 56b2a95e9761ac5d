"""dataset_info.json: the splits, and the files of one of them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roboreel.formats import DataError, Folder, UsageError, suggest

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_BOUND = r"\s*(-?\d{1,18}%?)?\s*"
_SLICE = re.compile(rf"(.+)\[{_BOUND}:{_BOUND}\]")


@dataclass(frozen=True)
class Split:
    """
    Attributes:
        counts: The episodes in each shard. Empty if they are not listed.
        size: The bytes in all its records, or 0.
    """

    dataset: str
    name: str
    counts: list[int]
    size: int
    template: str

    def paths(self, root: Folder, folder: str) -> list[str]:
        """Its shards below `root`, be they there or not."""
        if not self.counts:
            pattern = re.compile(rf".+-{re.escape(self.name)}\.tfrecord(-\d+(-of-\d+)?)?")
            return [path for path in root.walk(folder) if pattern.fullmatch(path)]
        return [posixpath.join(folder, self._file(n)) for n in range(len(self.counts))]

    def _file(self, number: int) -> str:
        digits = max(5, len(str(len(self.counts))))
        index, total = f"{number:0{digits}}", f"{len(self.counts):0{digits}}"
        parts = {"DATASET": self.dataset, "SPLIT": self.name, "FILEFORMAT": "tfrecord"}
        parts |= {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
        return re.sub(r"\{(\w+)\}", lambda found: parts.get(found[1], found[0]), self.template)


def parse_splits(info: dict[str, Any]) -> dict[str, Split]:
    if (kind := info.get("fileFormat") or "tfrecord") != "tfrecord":
        raise DataError(
            f"the shards are stored as {kind}, and only tfrecord can be read.",
            "unknown-encoding",
            'Have TFDS write them again with file_format="tfrecord".',
        )
    try:
        splits = [
            Split(
                str(info["name"]),
                str(each["name"]),
                [int(count) for count in each.get("shardLengths", ())],
                int(each.get("numBytes", 0)),
                str(each.get("filepathTemplate") or _TEMPLATE),
            )
            for each in info["splits"]
        ]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"expected a name and splits as TFDS writes them ({type(error).__name__}: {error}).",
            "bad-metadata",
        ) from error
    if not all(0 <= count < 2**24 for split in splits for count in split.counts):
        raise DataError(f"shardLengths must lie between 0 and {2**24:,}.", "bad-metadata")
    return {split.name: split for split in splits}


def choose_split(splits: Mapping[str, Split], wanted: str) -> tuple[Split, range | None]:
    """The split, and the episodes of a slice such as "train[:100]" or "train[95%:]"."""
    sliced = _SLICE.fullmatch(wanted)
    if (name := sliced[1] if sliced else wanted) not in splits:
        names = ", ".join(map(repr, splits))
        hint = f"Set split to one of {names}." if 0 < len(splits) < 12 else suggest(name, splits)
        raise UsageError(f"there is no split {name!r}. {hint}")
    if not sliced:
        return splits[name], None
    total = sum(splits[name].counts)
    if not (episodes := range(total)[_bound(sliced[2], total) : _bound(sliced[3], total)]):
        raise UsageError(f"the split {wanted!r} is empty: {name} lists {total:,} episodes.")
    return splits[name], episodes


def _bound(text: str | None, total: int) -> int | None:
    if text is None:
        return None
    return round(int(text[:-1]) * total / 100) if text.endswith("%") else int(text)
