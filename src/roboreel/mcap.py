"""MCAP files and ROS bags as they were written, with no mapping and no alignment.

for episode in roboreel.mcap.episodes("bags/"):
    stamps, values, names = episode.column("/joint_states.position")
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from roboreel._formats.messages.attachment import Attachment
from roboreel._formats.messages.point_clouds import points
from roboreel._formats.messages.recording import Column, Message, Recording
from roboreel._formats.messages.roots import list_episodes
from roboreel._formats.messages.topic import Topic
from roboreel._formats.spec import Paths, folders_of

__all__ = ["Attachment", "Column", "Message", "Recording", "Topic", "episodes", "files", "points"]


def episodes(
    path: Paths,
    *,
    join: Paths | None = None,
    storage_options: Mapping[str, Any] | None = None,
    definitions: Paths | None = None,
) -> list[Recording]:
    """The episodes of a file, a rosbag2 folder or a folder of them, in natural order.

    Args:
        path: .mcap, .db3 or .bag files.
        join: Folders that add topics to the episodes of the same name.
        storage_options: For fsspec, where a path is a URL.
        definitions: Folders of .msg files, for the types that a bag does not define.
    """
    found = list_episodes(
        folders_of(path, storage_options),
        folders_of(join, storage_options) if join else [],
        definitions=folders_of(definitions, storage_options) if definitions else [],
    )
    for episode in found:
        episode.require_whole()
    return [Recording(episode.file_sets) for episode in found]


def files(path: Paths, *, storage_options: Mapping[str, Any] | None = None) -> list[str]:
    """The paths of all their files, in the same order."""
    return [
        file
        for episode in episodes(path, storage_options=storage_options)
        for file in episode.files
    ]
