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
from roboreel._core.errors import UsageError, located
from roboreel._core.progress import Progress
from roboreel._formats.messages.mapping import with_paths_beside
from roboreel._formats.spec import SourceSpec, folders_of
from roboreel._source.concatenation import concatenated
from roboreel._source.edits import edited_together, parse_edits
from roboreel._source.selection import exclude


def open_groups(
    config: Config, progress: Progress, *, checked: bool = True
) -> list[tuple[Group, list[Directory]]]:
    """Without `checked`, no episode is read yet, so a faulty one does not stop the others."""
    groups, matcher = [], Matcher()
    for entry in config.entries:
        for number, group in enumerate(entry.settings.dataset_groups or ()):
            where = f"{entry.where}.dataset_groups[{number}]"
            directories = _open_group(config, entry, group, where, progress, checked=checked)
            for directory in directories:
                check_directory(directory, with_images=checked)
            groups.append((group, list(map(matcher.matched, directories))))
    return groups


def open_directories(
    path: str, overrides: Overrides, progress: Progress, *, checked: bool = True
) -> list[Directory]:
    """Every directory of a config, before it is split."""
    groups = open_groups(read_shape_config(path, overrides), progress, checked=checked)
    return [directory for _, directories in groups for directory in directories]


def _open_group(
    config: Config, entry: Entry, group: Group, where: str, progress: Progress, *, checked: bool
) -> list[Directory]:
    edits = parse_edits(entry.settings.edits, f"{entry.where}.edits")
    edits += parse_edits(group.edits, f"{where}.edits")
    count, opened = len(group.dataset_dirs), []
    for place in [*range(count)[: entry.settings.n_datasets], *range(count, len(group.all_dirs))]:
        name = f"dataset_dirs[{place}]" if place < count else f"val_dirs[{place - count}]"
        with located(f"{where}.{name}"):
            opened.append(_open(config, entry, group, place, progress))
            if checked:
                opened[-1].source.scan_all()
                opened[-1] = replace(opened[-1], failed=failed_episodes(opened[-1]))
    if not edits:
        return opened
    left = edited_together([directory.source for directory in opened], edits)
    directories = [opened[number].viewed(source) for number, source in left.items()]
    if directories[0].is_validation:
        raise UsageError(f"{where}: its edits leave no episode of dataset_dirs.")
    return directories


def _open(config: Config, entry: Entry, group: Group, place: int, progress: Progress) -> Directory:
    settings, listed, aliases = entry.settings, group.all_dirs[place], dict[str, str]()
    (folder,) = folders_of(path := beside(config.base, listed))
    spec = SourceSpec(
        path,
        format=group.format,
        options=group.options,
        join=[beside(config.base, each) for each in group.join[place : place + 1]],
        depth_unit=settings.depth_unit,
    )
    if spec.takes_topics():
        given = group.mcap or group.options or settings.mcap or {}
        mapping, aliases = with_topics(given, settings.shape_meta)
        spec = replace(spec, options=None, mcap=with_paths_beside(mapping, config.path))
    members = spec.members(progress)
    source, version = concatenated(members), members[0].reader.extras().layout_version
    if left_out := group.exclude_episodes.get(listed):
        source = exclude(source, left_out, among=source)
    is_validation = place >= len(group.dataset_dirs)
    return Directory(entry, source, aliases, version, folder, is_validation=is_validation)
