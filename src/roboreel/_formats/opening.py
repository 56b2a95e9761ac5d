"""`roboreel.open`: from paths to a `Source`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._formats.lerobot.source import LeRobotSource
from roboreel._media.depth import UNITS
from roboreel._model.concatenation import Concatenation
from roboreel._model.errors import DataError, UsageError, require_choice
from roboreel._model.selection import select
from roboreel._model.source import Source
from roboreel._storage.files import Folder, PathLike


def open(
    path: PathLike | Sequence[PathLike],
    *,
    episodes: Iterable[int] | None = None,
    on_mismatch: Literal["error", "trim"] = "error",
    depth_unit: Literal["mm", "m"] | None = None,
) -> Source:
    """Open a dataset where it lies. Nothing is ever written into it.

    Args:
        path: A LeRobot dataset (v2.0, v2.1 or v3.0). A list concatenates episodes.
        episodes: The `episode_index` values to keep. They stay in the dataset's order.
        on_mismatch: "trim" keeps the common prefix of an episode whose rows and frames differ in
            number. It reads every video's index on opening.
        depth_unit: The unit of depth pictures. The default is millimetres, as in LeRobot.
    """
    require_choice("on_mismatch", on_mismatch, ("error", "trim"))
    require_choice("depth_unit", depth_unit, (*UNITS, None))
    members = [
        _open_lerobot(folder, trim=on_mismatch == "trim", depth_unit=depth_unit or "mm")
        for folder in folders_of(path)
    ]
    source: Source = members[0] if len(members) == 1 else Concatenation(members)
    if episodes is not None:
        source = select(source, episodes)
    if any(member.needs_settling for member in members):
        source.settle_all()
    return source


def folders_of(path: PathLike | Sequence[PathLike]) -> list[Folder]:
    paths = path if isinstance(path, list | tuple) else [path]
    if not paths:
        raise UsageError("The list of dataset paths is empty.")
    folders = [Folder.at(each) for each in paths]  # type: ignore[arg-type]
    for folder in folders:
        if not folder.has("."):
            raise UsageError(f"{folder.path} does not exist. Give the folder of a dataset.")
    return folders


def _open_lerobot(folder: Folder, *, trim: bool, depth_unit: str) -> LeRobotSource:
    if not folder.has(INFO_PATH):
        raise DataError(
            f"{folder.locate(INFO_PATH)} is missing, so this is not a LeRobot dataset. Give the "
            "folder that holds meta/ and data/.",
            "missing-file",
        )
    return LeRobotSource(folder, trim=trim, depth_unit=depth_unit)
