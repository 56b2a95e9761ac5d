"""One of a config's dataset_dirs, and the split of its episodes."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from roboreel._config.camera_names import find_camera, role_of
from roboreel._config.entries import Entry
from roboreel._config.sections import Image, Slice
from roboreel._core.errors import UsageError
from roboreel._source.source import Source
from roboreel._storage.folders import Folder

SPLITS = ("train", "val")


@dataclass(frozen=True)
class Directory:
    entry: Entry
    source: Source
    aliases: dict[str, str]
    """The feature behind a `lerobot_key` that is a topic."""
    version: str | None
    folder: Folder
    reordered: dict[Slice, list[int]] = field(default_factory=dict)
    """Where a slice's values lie, if in another order than in the first directory."""
    is_validation: bool = False
    failed: frozenset[int] = frozenset()
    """The episodes that neither split has, by `episode_index`."""

    def viewed(self, view: Source) -> Directory:
        """With a view of its source, in which the failed episodes may have other numbers."""
        failed = {
            self.source.origin(e.position) for e in self.source.episodes if e.index in self.failed
        }
        own = (e.index for e in view.episodes if view.origin(e.position) in failed)
        return replace(self, source=view, failed=frozenset(own))

    def column(self, lerobot_key: str) -> str:
        return self.aliases.get(lerobot_key, lerobot_key)

    def places(self, piece: Slice) -> slice | list[int]:
        _, start, width = piece
        return self.reordered.get(piece) or slice(start, start + width)

    @property
    def images(self) -> list[Image]:
        """With the cameras that are asked for by role found. One that is missing is a dummy."""
        settings = self.entry.settings
        listed = [] if settings.load_images is False else settings.shape_meta.images
        return [self._found(image) for image in listed]

    def _found(self, image: Image) -> Image:
        if (role := role_of(image.column)) is None:
            return image
        key = find_camera(role, self.source.camera_keys)
        return image.model_copy(update={"lerobot_key": key, "dummy": key is None})


def split_group(directories: list[Directory], split: str) -> list[Directory]:
    """Validation takes `val_dirs`, and the share of the other episodes that is held out."""
    shared = _split_shared([each for each in directories if not each.is_validation], split)
    own = [each for each in directories if each.is_validation and split == "val"]
    return shared + [
        piece for each in own for piece in _kept(each, range(len(each.source.lengths)))
    ]


def _split_shared(directories: list[Directory], split: str) -> list[Directory]:
    """Validation takes the last episodes: of the group, or of each directory if they are v2.

    Failed episodes are left out after that, so they move no other episode between the splits.
    """
    if len(directories) > 1 and all((each.version or "").startswith("v2") for each in directories):
        return [piece for each in directories for piece in _split_shared([each], split)]
    counts = [len(each.source.episodes) for each in directories]
    training = max(
        1, math.floor(sum(counts) * (1 - directories[0].entry.settings.val_set_proportion) + 1e-6)
    )
    pieces = []
    for directory, count in zip(directories, counts, strict=True):
        cut = min(count, max(0, training))
        training -= count
        origin = directory.source.origin
        while 0 < cut < count and origin(cut) == origin(cut - 1):  # Pieces of one recording.
            cut += 1
        pieces += _kept(directory, range(cut) if split == "train" else range(cut, count))
    return pieces


def _kept(directory: Directory, positions: range) -> list[Directory]:
    """With those of these episodes that did not fail, if there are any."""
    numbers = directory.source.episode_indices.tolist()
    kept = [each for each in positions if numbers[each] not in directory.failed]
    return [replace(directory, source=directory.source.take(kept))] if kept else []


def require_apart(groups: Sequence[list[Directory]]) -> None:
    """A directory that is listed twice may be cut at two places."""
    seen: dict[str, dict[str, set[int]]] = defaultdict(lambda: {split: set() for split in SPLITS})
    for group, split in itertools.product(groups, SPLITS):
        for directory in split_group(group, split):
            episodes = seen[directory.source.name]
            origins = map(directory.source.origin, range(len(directory.source.episodes)))
            episodes[split].update(int(reader.info.episode_indices[n]) for reader, n in origins)
            if both := episodes["train"] & episodes["val"]:
                raise UsageError(
                    f"{directory.entry.where}: {directory.source.name} is listed twice, which puts"
                    f" its episode {min(both)} in both splits. List it once, and raise its weight."
                )


def require_successes(groups: Sequence[list[Directory]]) -> None:
    entries = {group[0].entry.name: group[0].entry for group in groups}
    for name, entry in entries.items():
        own = (group for group in groups if group[0].entry.name == name)
        if entry.settings.success_key and not any(split_group(each, "train") for each in own):
            raise UsageError(
                f"{entry.where}: {entry.settings.success_key} is false in every training episode."
                " To train on failures, set success_key: null."
            )
