"""Relative poses and 6D rotations, written as new MCAP files that join their source."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from roboreel._core.arguments import require_choice
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import without_warnings
from roboreel._core.progress import Progress
from roboreel._formats.messages.file_names import without_suffix
from roboreel._formats.messages.float_arrays import is_float_array, write_float_arrays
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.roots import list_episodes
from roboreel._formats.spec import folders_of
from roboreel._storage.durable import replacing, writing
from roboreel._storage.folders import Folder
from roboreel._tools.pose_topics import (
    PoseTopics,
)

TARGETS = ("rela", "rotation_6d")


def derive_poses(
    path: str,
    keys: Sequence[str],
    targets: Collection[str],
    out_dir: str | None,
    progress: Progress,
    *,
    overwrite: bool = False,
) -> tuple[Path, list[str]]:
    """Returns the folder that was written, and the names of the new topics."""
    for target in targets:
        require_choice("each of --targets", target, TARGETS)
    (root,) = folders_of(path)
    source = Path(root.path)
    out = (
        Path(Folder.at(out_dir).path)
        if out_dir
        else source.with_name(f"{without_suffix(source.name)}_processed")
    )
    if out.resolve().is_relative_to(source.resolve()):
        raise UsageError(
            f"{out} is inside {source}, which is never changed. Give another --out_dir."
        )
    outputs = {
        out / f"{episode.file_sets[0].name}.mcap": Recording(episode.file_sets)
        for episode in list_episodes([root])
    }
    for file, recording in outputs.items():
        if not os.path.lexists(file):
            continue
        if not _is_derived(file) or file.samefile(recording.files[0]):
            raise UsageError(
                f'{file} exists, and is not what "roboreel poses" derives, so it is never'
                " replaced. Give another --out_dir."
            )
        if not overwrite:
            raise UsageError(
                f"{file} exists. Pass --overwrite to replace derived files, or give another"
                " --out_dir."
            )
    derived, topics = PoseTopics(keys, targets), dict[str, None]()
    for done, (file, recording) in enumerate(outputs.items(), 1):
        if not (series := derived.of(recording)):
            raise UsageError(
                f"{recording.files[0]} has nothing to derive {list(targets)} from. Name its poses"
                " with --keys."
            )
        with writing(file), replacing(file) as staged:
            write_float_arrays(staged, series, recording)
        topics |= dict.fromkeys(series)
        progress(done, len(outputs))
    return out, list(topics)


def _is_derived(file: Path) -> bool:
    """Whether a file holds derived topics and nothing else, so that it can be made again."""
    if not file.is_file():
        return False
    try:
        with without_warnings():
            (episode,) = list_episodes(folders_of(file))
            recording = Recording(episode.file_sets)
            topics, attachments = recording.topics, recording.attachments
    except DataError:
        return False
    return (
        bool(topics)
        and attachments.keys() <= {"log_stamps", "topic_statistics"}
        and recording.metadata.keys() <= {"task_info"}
        and all(
            n.endswith(("_rela", "rotation_6d")) and is_float_array(t) for n, t in topics.items()
        )
    )
