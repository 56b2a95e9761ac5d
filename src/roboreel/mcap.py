"""MCAP files and ROS bags as they were written, with no mapping and no alignment."""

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

    Examples:
        >>> recording = roboreel.mcap.episodes("demo/mcap")[0]
        >>> recording.name, recording.topics["/joint_states"].type
        ('episode_0', 'sensor_msgs/msg/JointState')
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
    """The paths of all the files that `episodes` reads, in the same order.

    Args:
        path: A file, a rosbag2 folder or a folder of them.
        storage_options: For fsspec, where a path is a URL.
    """
    return [
        file
        for episode in episodes(path, storage_options=storage_options)
        for file in episode.files
    ]
