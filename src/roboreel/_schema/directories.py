"""A config's dataset_dirs, opened, checked against its parts, and split by episode."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from roboreel._formats import opening
from roboreel._model.errors import DataError, UsageError
from roboreel._model.feature import Feature
from roboreel._model.notices import warn
from roboreel._model.progress import Progress
from roboreel._model.selection import Selection
from roboreel._model.source import Source
from roboreel._schema.config import Entry, read_shape_config
from roboreel._schema.interpolation import Overrides, beside
from roboreel._schema.sections import Group, Image, ShapeMeta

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


def open_group(
    config: str, entry: Entry, number: int, progress: Progress, *, checked: bool = True
) -> list[Directory]:
    """Without `checked`, no episode is read yet, so a faulty one does not stop the others."""
    assert entry.settings.dataset_groups is not None
    group = entry.settings.dataset_groups[number]
    if not group.dataset_dirs or (group.join and len(group.join) != len(group.dataset_dirs)):
        raise UsageError(
            f"{entry.where}.dataset_groups[{number}] needs dataset_dirs, and with join one folder"
            " for each."
        )
    directories = []
    for place, path in enumerate(group.dataset_dirs[: entry.settings.n_datasets]):
        where = f"{entry.where}.dataset_groups[{number}].dataset_dirs[{place}]"
        join = [beside(config, each) for each in group.join[place : place + 1]]
        try:
            directory = _open(entry, group, beside(config, path), join, progress)
            if checked:
                directory.source.settle_all()
        except DataError as error:
            raise error.at(where) from error
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from error
        stated = (entry.settings.lerobot_ds_version or "").lstrip("v")
        if stated and directory.version and stated[0] != directory.version[1]:
            warn(
                f"{entry.where}.lerobot_ds_version is {stated}, but {directory.source.name} is"
                f" {directory.version}. It is read as what it is."
            )
        _check_numbers(directory)
        if checked:
            _check_images(directory)
        directories.append(directory)
    return directories


def open_directories(
    path: str, overrides: Overrides, progress: Progress, *, checked: bool = True
) -> list[Directory]:
    """Every directory of a config, whole."""
    config = read_shape_config(path, overrides)
    groups = [
        (entry, number)
        for entry in config.entries
        for number in range(len(entry.settings.dataset_groups or ()))
    ]
    return [
        each
        for entry, number in groups
        for each in open_group(config.path, entry, number, progress, checked=checked)
    ]


def _open(entry: Entry, group: Group, path: str, join: list[str], progress: Progress) -> Directory:
    if version := opening.lerobot_version(path):
        return Directory(entry, opening.open_members(path, join=join)[0], {}, version)
    mapping, aliases = _mapping(
        group.mcap or entry.settings.mcap or {},
        entry.settings.shape_meta,
        entry.settings.load_images is not False,
    )
    return Directory(
        entry,
        opening.open_members(path, mcap=mapping, join=join, progress=progress)[0],
        aliases,
        None,
    )


def _mapping(
    given: dict[str, Any], meta: ShapeMeta, with_images: bool
) -> tuple[dict[str, Any], dict[str, str]]:
    """The given mapping, with a feature added for each `lerobot_key` that names a topic."""

    def is_topic(key: str) -> bool:
        return key not in given.get("features", {}) and not re.fullmatch(
            r"action|observation\..*|timestamp|(\w+_)?index", key
        )

    columns = dict.fromkeys(
        column for part in (*meta.action, *meta.state) for column, _, _ in part.slices
    )
    cameras = {
        image.column: None
        for image in meta.images
        if with_images and image.column and is_topic(image.column)
    }
    names = {topic: re.sub(r"\W+", "_", topic).strip("_") for topic in cameras}
    vectors = {topic: re.sub(r"\W+", "_", topic).strip("_") for topic in filter(is_topic, columns)}
    vectors = {
        topic: f"observation.{number}_{name}"
        for number, (topic, name) in enumerate(vectors.items())
    }
    images = given.get("images") or []
    mapping = given | {
        "features": {
            **given.get("features", {}),
            **{name: [topic] for topic, name in vectors.items()},
        },
        "images": [
            *(images if isinstance(images, list) else [images]),
            *({"topic": t, "name": n} for t, n in names.items()),
        ],
    }
    return mapping, vectors | {topic: f"observation.images.{name}" for topic, name in names.items()}


def _feature(directory: Directory, where: str, key: str) -> Feature:
    try:
        return directory.source.feature(directory.column(key))
    except (DataError, UsageError) as error:
        raise UsageError(f"{where}: {error}") from error


def _check_numbers(directory: Directory) -> None:
    entry, name = directory.entry, directory.source.name
    for kind in ("action", "state"):
        for number, part in enumerate(getattr(entry.settings.shape_meta, kind)):
            where = f"{entry.where}.shape_meta.{kind}[{number}] (part {part.key!r})"
            for column, start, width in part.slices:
                feature = _feature(directory, where, column)
                if not feature.is_numeric:
                    raise UsageError(
                        f"{where}: {column} is {feature.dtype} in {name}, not numbers."
                    )
                if start + width > (size := math.prod(feature.shape)):
                    raise UsageError(
                        f"{where}: start_index {start} and raw_shape {width} reach to"
                        f" {start + width}, but {column} has {size} values in {name}."
                    )


def _check_images(directory: Directory) -> None:
    source = directory.source
    for number, image in enumerate(directory.images):
        where = f"{directory.entry.where}.shape_meta.images[{number}] (part {image.key!r})"
        if image.column is None or not source.num_frames:
            continue
        if not _feature(directory, where, image.column).is_camera:
            raise UsageError(f"{where}: {image.column} is no camera in {source.name}.")
        found = source.picture_format(directory.column(image.column), 0).planar_shape
        if image.raw_shape not in (None, found):
            raise UsageError(
                f"{where}: raw_shape is {list(image.raw_shape or ())}, but the pictures in"
                f" {source.name} are {list(found)}. Correct it, or leave it out."
            )
        if image.shape[0] != found[0]:
            raise UsageError(
                f"{where}: shape has {image.shape[0]} channels, but the pictures have {found[0]}."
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
