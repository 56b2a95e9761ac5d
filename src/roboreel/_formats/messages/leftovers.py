"""What lies among recordings and looks like an episode, but is none, or is one twice."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from roboreel._core.notices import Notices
from roboreel._formats.messages import bags
from roboreel._formats.messages.episodes import EpisodeFiles
from roboreel._formats.messages.file_names import is_mcap
from roboreel._storage.files import Folder, is_url

_OTHER_BAG = re.compile(r"\.(db3(\.zstd)?|bag(\.active)?)$", re.IGNORECASE)
_NOT_READY = re.compile(
    r"(.*\.mcap(?:\.zstd?)?)\.(active|part|partial|tmp|crdownload|download|gz|xz|bz2|lz4|zip)",
    re.IGNORECASE,
)


def note_skipped(root: Folder, paths: Sequence[str], notices: Notices) -> None:
    """Say which of a root's files are plainly recordings, and why they are not read."""
    present = set(paths)
    with_episodes = {posixpath.dirname(path) for path in paths if is_mcap(path)}
    with_other_bags = {posixpath.dirname(path) for path in paths if _OTHER_BAG.search(path)}
    for path in paths:
        folder, name = posixpath.split(path)
        if is_mcap(path) or (_OTHER_BAG.search(path) and _OTHER_BAG.sub(".mcap", path) in present):
            continue  # It is read, or its converted copy is.
        if _OTHER_BAG.search(name):
            reason = 'is not MCAP. Convert it with "ros2 bag convert" or "mcap convert"'
        elif (match := _NOT_READY.fullmatch(path)) and match[1] not in present:
            reason = "is unfinished or packed. Make it an .mcap file"
        elif not is_url(root.path) and not root.has(path):
            reason = "is a link that leads nowhere. Restore its target"
        elif (
            name == bags.METADATA
            and folder not in with_episodes
            and folder not in with_other_bags
            and bags.is_bag(root.file(path))
        ):
            reason = "belongs to a bag whose files are missing. Copy them again"
        else:
            continue
        text = f"{root.locate(path)} {reason}; until then it is skipped."
        notices.add("skipped-file", text, feature=path)


def without_links(episodes: list[EpisodeFiles], notices: Notices) -> list[EpisodeFiles]:
    """Drop symbolic links to other episodes, such as `latest`. Other doubles warn, and stay."""
    by_inode: dict[int, list[EpisodeFiles]] = defaultdict(list)
    for episode in episodes:
        if inode := episode.files[0].inode:
            by_inode[inode].append(episode)
    dropped = set()
    for same in (same for same in by_inode.values() if same[1:]):
        first = min(same, key=_is_linked)
        for other in (other for other in same if other is not first):
            if not os.path.samefile(first.files[0].path, other.files[0].path):
                continue  # They lie on two file systems.
            if _is_linked(other) and not _is_linked(first):
                dropped.add(id(other))
                text = f"{other.path} is a link to the episode {first.name}, so it is skipped."
            else:
                text = (
                    f"{other.path} is the same file as {first.name}, so that episode comes twice."
                )
            notices.add("duplicate-episode", text, feature=first.name)
    return [episode for episode in episodes if id(episode) not in dropped]


def _is_linked(episode: EpisodeFiles) -> bool:
    path = episode.files[0].path
    return os.path.realpath(path) != os.path.realpath(episode.root) + path[len(episode.root) :]
