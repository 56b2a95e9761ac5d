"""What lies among recordings and looks like an episode, but is none, or is one twice."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from roboreel._core.notices import Notices
from roboreel._formats.messages import bags
from roboreel._formats.messages.episodes import EpisodeFiles
from roboreel._formats.messages.file_names import container_by_name
from roboreel._storage.files import is_url
from roboreel._storage.folders import Folder

_NOT_READY = re.compile(
    r"(.*\.(?:mcap|db3|bag)(?:\.zstd?)?)\.(active|part|partial|tmp|crdownload|download|gz|xz|bz2|lz4|zip|zstd?)",
    re.IGNORECASE,
)


def is_superseded(path: str, present: Collection[str]) -> bool:
    """Whether a file lies beside a later form of itself.

    `ros2 bag play` leaves an unpacked copy of a compressed file, and `rosbag reindex` and `rosbag
    compress` keep the original.
    """
    shorter = path.rpartition(".")[0]
    if shorter.endswith(".orig"):
        return path.replace(".orig.", ".") in present
    return shorter in present and container_by_name(shorter) is not None


def note_skipped(root: Folder, paths: Sequence[str], notices: Notices) -> None:
    """Say which of a root's files are plainly recordings, and why they are not read."""
    present = set(paths)
    with_episodes = {posixpath.dirname(path) for path in paths if container_by_name(path)}
    for path in paths:
        folder, name = posixpath.split(path)
        if container_by_name(path):
            continue
        if (match := _NOT_READY.fullmatch(path)) and match[1] not in present:
            reason = "is unfinished or packed. Finish or unpack it"
        elif not is_url(root.path) and not root.has(path):
            reason = "is a link that leads nowhere. Restore its target"
        elif name == bags.METADATA and folder not in with_episodes and bags.is_bag(root.file(path)):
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
