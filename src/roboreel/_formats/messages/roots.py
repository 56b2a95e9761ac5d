"""The episodes of several roots: one after another, or joined by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import Notices
from roboreel._formats.messages.definitions import Definitions
from roboreel._formats.messages.episodes import EpisodeFiles
from roboreel._formats.messages.finding import find_episodes
from roboreel._formats.misplaced import no_dataset
from roboreel._storage.folders import Folder


class Joined(NamedTuple):
    """One episode in every root that has it."""

    file_sets: tuple[EpisodeFiles, ...]
    lacking: str | None = None
    """A joined root that should have it too."""

    def require_whole(self) -> None:
        if self.lacking is not None:
            raise _no_partner(self.file_sets[0], self.lacking)

    def require_unchanged(self) -> None:
        for file_set in self.file_sets:
            for file in file_set.files:
                file.require_unchanged()


def list_episodes(
    roots: Sequence[Folder],
    join: Sequence[Folder] = (),
    notices: Notices | None = None,
    definitions: Sequence[Folder] = (),
) -> list[Joined]:
    """`notices` hears of files that are skipped, or taken together.

    The `.msg` files below `definitions` replace any that lie among the recordings.
    """
    notices, given = notices or Notices(), Definitions.below(definitions)
    episodes = [Joined((episode,)) for root in roots for episode in _found_in(root, notices, given)]
    names = {episode.file_sets[0].name for episode in episodes}
    if join and len(names) < len(episodes):
        raise UsageError(
            "join pairs episodes by name, but the listed roots repeat a name. Open each with its"
            " own join."
        )
    for root in join:
        partners = {partner.name: partner for partner in _found_in(root, notices, given)}
        if strays := partners.keys() - names:
            raise _no_partner(partners[min(strays)], " or ".join(each.path for each in roots))
        episodes = [
            (
                Joined((*file_sets, partners[file_sets[0].name]), lacking)
                if file_sets[0].name in partners
                else Joined(file_sets, root.path)
            )
            for file_sets, lacking in episodes
        ]
    return episodes


def _found_in(root: Folder, notices: Notices, given: Definitions) -> list[EpisodeFiles]:
    if not (episodes := find_episodes(root, notices)):
        raise no_dataset(root)
    return [replace(each, definitions=given) for each in episodes] if given.files else episodes


def _no_partner(episode: EpisodeFiles, root: str) -> DataError:
    return DataError(
        f"{episode.path} has no partner named {episode.name!r} in {root}. Joined roots must have"
        " the same episodes.",
        "no-partner",
    )
