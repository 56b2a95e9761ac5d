"""`roboreel.open`: from paths to a `Source`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from roboreel._core.errors import UsageError, require_choice, require_mapping, require_path
from roboreel._core.notices import Notices
from roboreel._core.progress import Progress, no_progress, require_progress
from roboreel._formats.lerobot.info import INFO_PATH, read_info
from roboreel._formats.lerobot.source import LeRobotSource
from roboreel._formats.messages.file_names import is_mcap
from roboreel._formats.messages.mcap.records import MAGIC
from roboreel._formats.misplaced import no_dataset
from roboreel._media.depth import UNITS
from roboreel._source.concatenation import Concatenation
from roboreel._source.selection import exclude, select
from roboreel._source.source import Source
from roboreel._storage.files import Folder, PathLike, is_url

Paths = PathLike | Sequence[PathLike]


def open(
    path: Paths,
    *,
    episodes: Iterable[int | str] | None = None,
    exclude_episodes: Iterable[int | str] | None = None,
    mcap: Mapping[str, Any] | PathLike | None = None,
    join: Paths | None = None,
    on_mismatch: Literal["error", "trim"] = "error",
    depth_unit: Literal["mm", "m"] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: Progress | None = no_progress,
) -> Source:
    """Open a dataset where it lies. Nothing is ever written into it.

    Args:
        path: A LeRobot dataset (v2.0, v2.1 or v3.0), or MCAP: a file, a rosbag2 folder, or a
            folder of them. A list concatenates episodes.
        episodes: The `episode_index` values to keep, or names of MCAP episodes, such as
            "pick_3" for pick_3.mcap. They stay in the dataset's order.
        exclude_episodes: The values or names to leave out.
        mcap: Which topics become which features, or the path of a YAML file that says so.
        join: MCAP folders that add topics to the episodes of the same name.
        on_mismatch: "trim" keeps the common prefix of a LeRobot episode whose rows and frames
            differ in number. It reads every video's index on opening.
        depth_unit: The unit of depth images. By default LeRobot's is millimetres, and MCAP's
            is as recorded.
        storage_options: For fsspec, where `path` is a URL: s3://, gs://, https:// or hf://.
        progress: Called with the work done and its total, while MCAP files are indexed.
    """
    members = open_members(
        path,
        mcap=mcap,
        join=join,
        on_mismatch=on_mismatch,
        depth_unit=depth_unit,
        storage_options=storage_options,
        progress=require_progress(progress),
    )
    whole = concatenated(members)
    source = whole if episodes is None else select(whole, episodes)
    if exclude_episodes is not None:
        source = exclude(source, exclude_episodes, among=whole)
    if any(not isinstance(member, LeRobotSource) or member.needs_scan for member in members):
        source.scan_all()
    return source


def open_members(
    path: Paths,
    *,
    mcap: Any = None,
    join: Paths | None = None,
    on_mismatch: str = "error",
    depth_unit: str | None = None,
    keep_units: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> list[Source]:
    """The sources that `open` concatenates, with no episode scanned yet.

    With `keep_units`, LeRobot datasets that store depth in the same unit give it in that.
    """
    require_choice("on_mismatch", on_mismatch, ("error", "trim"))
    require_choice("depth_unit", depth_unit, (*UNITS, None))
    folders = folders_of(path, storage_options)
    joined = folders_of(join, storage_options) if join else []
    recordings = [folder for folder in folders if not is_lerobot(folder)]
    if not recordings and (mcap is not None or joined):
        raise UsageError(
            f"{folders[0].path} is a LeRobot dataset, so it takes no mcap mapping and no join."
        )
    if recordings == folders:
        return [_open_mcap(folders, joined, mcap, depth_unit, progress)]
    unit = depth_unit or (
        None if keep_units and not recordings and _agree_in_units(folders) else "mm"
    )
    return [
        _open_mcap([folder], joined, mcap, depth_unit, progress)
        if folder in recordings
        else LeRobotSource(folder, trim=on_mismatch == "trim", depth_unit=unit)
        for folder in folders
    ]


def _agree_in_units(folders: list[Folder]) -> bool:
    units = {(key, f.unit) for each in folders for key, f in read_info(each).features.items()}
    return len(units) == len(dict(units))


def concatenated(members: Sequence[Source]) -> Source:
    return members[0] if len(members) == 1 else Concatenation(members)


def folders_of(path: Paths, storage_options: Mapping[str, Any] | None = None) -> list[Folder]:
    paths: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not paths:
        raise UsageError("The list of dataset paths is empty.")
    if storage_options is not None:
        require_mapping("storage_options", storage_options, '{"anon": True}')
    folders = [_folder(each, storage_options) for each in paths]
    for folder in folders:
        if not folder.has("."):
            raise UsageError(f"{folder.path} does not exist. Give the path of a dataset.")
    return folders


def _folder(path: PathLike | Folder, storage_options: Mapping[str, Any] | None) -> Folder:
    if isinstance(path, Folder):
        return path
    if not is_url(path):
        return Folder.at(require_path("A dataset", path))
    from roboreel._storage.remote import RemoteFolder

    return RemoteFolder.open(str(path), storage_options)


def is_lerobot(folder: Folder) -> bool:
    return folder.has(INFO_PATH)


def has_mcap(folder: Folder) -> bool:
    if folder.is_file() and not is_mcap(folder.path):
        file = folder.file(".")
        return file.read(0, min(file.size, len(MAGIC))) == MAGIC
    return is_mcap(folder.path) or any(map(is_mcap, folder.walk()))


def lerobot_version(path: PathLike) -> str | None:
    (folder,) = folders_of(path)
    return read_info(folder).version if is_lerobot(folder) else None


def _open_mcap(
    folders: list[Folder],
    joined: list[Folder],
    mapping: Any,
    depth_unit: str | None,
    progress: Progress,
) -> Source:
    if mapping is None:
        folder = folders[0]
        if not has_mcap(folder):
            raise no_dataset(folder)
        raise UsageError(
            f"{folder.path} holds MCAP recordings, which need a mapping from topics to features "
            f'(mcap= in Python, -c FILE in a command). "roboreel inspect {folder.path}" prints one.'
        )
    # Late, so that LeRobot's users do not wait for pydantic.
    from roboreel._formats.messages.mapping import parse_mapping
    from roboreel._formats.messages.roots import list_episodes
    from roboreel._formats.messages.source import McapSource

    parsed = parse_mapping(mapping)
    notices = Notices()
    episodes = list_episodes(folders, joined, notices)
    return McapSource(episodes, parsed, notices=notices, depth_unit=depth_unit, progress=progress)
