"""One of a config's dataset_dirs, and the split of its episodes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from roboreel._model.selection import Selection
from roboreel._model.source import Source
from roboreel._schema.config import Entry
from roboreel._schema.sections import Image

SPLITS = ("train", "val")


@dataclass(frozen=True)
class Directory:
    entry: Entry
    source: Source
    aliases: dict[str, str]
    """The feature behind a `lerobot_key` that is a topic."""
    version: str | None

    def column(self, lerobot_key: str) -> str:
        return self.aliases.get(lerobot_key, lerobot_key)

    @property
    def images(self) -> list[Image]:
        return (
            []
            if self.entry.settings.load_images is False
            else self.entry.settings.shape_meta.images
        )


def split_group(directories: list[Directory], split: str) -> list[Directory]:
    """Validation takes the last episodes: of the group, or of each directory if they are v2."""
    if len(directories) > 1 and all((each.version or "").startswith("v2") for each in directories):
        return [piece for each in directories for piece in split_group([each], split)]
    counts = [len(each.source.episodes) for each in directories]
    training = max(
        1, math.floor(sum(counts) * (1 - directories[0].entry.settings.val_set_proportion) + 1e-6)
    )
    pieces = []
    for directory, count in zip(directories, counts, strict=True):
        cut = min(count, max(0, training))
        training -= count
        if positions := range(cut) if split == "train" else range(cut, count):
            pieces.append(replace(directory, source=Selection(directory.source, positions)))
    return pieces
