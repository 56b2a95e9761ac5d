"""A config's dataset_dirs, opened and checked."""

from __future__ import annotations

from roboreel._formats import opening
from roboreel._model.errors import DataError, UsageError
from roboreel._model.notices import warn
from roboreel._model.progress import Progress
from roboreel._schema.agreement import check_images, check_numbers
from roboreel._schema.config import Entry, read_shape_config
from roboreel._schema.directories import Directory
from roboreel._schema.interpolation import Overrides, beside
from roboreel._schema.sections import Group
from roboreel._schema.topics import with_topics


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
        check_numbers(directory)
        if checked:
            check_images(directory)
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
    mapping, aliases = with_topics(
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
