"""A config's dataset_dirs, opened and checked."""

from __future__ import annotations

from dataclasses import replace

from roboreel._config.agreement import check_directory
from roboreel._config.config import Config, read_shape_config
from roboreel._config.directories import Directory
from roboreel._config.entries import Entry
from roboreel._config.interpolation import Overrides, beside
from roboreel._config.matching import Matcher
from roboreel._config.outcomes import failed_episodes
from roboreel._config.sections import Group
from roboreel._config.topics import with_topics
from roboreel._core.errors import located
from roboreel._core.progress import Progress
from roboreel._formats.lerobot.info import INFO_PATH, read_info
from roboreel._formats.messages.mapping import with_table_beside
from roboreel._formats.spec import SourceSpec, folders_of
from roboreel._source.selection import exclude


def open_groups(
    config: Config, progress: Progress, *, checked: bool = True
) -> list[tuple[Group, list[Directory]]]:
    """Without `checked`, no episode is read yet, so a faulty one does not stop the others."""
    groups, matcher = [], Matcher()
    for entry in config.entries:
        for number, group in enumerate(entry.settings.dataset_groups or ()):
            directories = []
            for place in range(len(group.dataset_dirs))[: entry.settings.n_datasets]:
                with located(f"{entry.where}.dataset_groups[{number}].dataset_dirs[{place}]"):
                    directory = _open(config, entry, group, place, progress)
                    if checked:
                        directory.source.scan_all()
                        directory = replace(directory, failed=failed_episodes(directory))
                check_directory(directory, with_images=checked)
                directories.append(matcher.matched(directory))
            groups.append((group, directories))
    return groups


def open_directories(
    path: str, overrides: Overrides, progress: Progress, *, checked: bool = True
) -> list[Directory]:
    """Every directory of a config, before it is split."""
    groups = open_groups(read_shape_config(path, overrides), progress, checked=checked)
    return [directory for _, directories in groups for directory in directories]


def _open(config: Config, entry: Entry, group: Group, place: int, progress: Progress) -> Directory:
    settings, listed = entry.settings, group.dataset_dirs[place]
    path, mapping, aliases = beside(config.base, listed), None, dict[str, str]()
    (folder,) = folders_of(path)
    if (version := read_info(folder).version if folder.has(INFO_PATH) else None) is None:
        mapping, aliases = with_topics(group.mcap or settings.mcap or {}, settings.shape_meta)
        mapping = with_table_beside(mapping, config.path)
    (source,) = SourceSpec(
        path,
        mcap=mapping,
        join=[beside(config.base, each) for each in group.join[place : place + 1]],
        depth_unit=settings.depth_unit,
    ).members(progress)
    if left_out := group.exclude_episodes.get(listed):
        source = exclude(source, left_out, among=source)
    return Directory(entry, source, aliases, version, folder)
