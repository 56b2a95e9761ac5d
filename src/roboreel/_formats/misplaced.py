"""The error for a path that holds no dataset, with a guess at what was meant."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from roboreel._core.errors import DataError
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._formats.lerobot.misnamed import renaming
from roboreel._storage.files import is_url, is_yaml
from roboreel._storage.folders import Folder


def no_dataset(folder: Folder, other_formats: Sequence[str] = ()) -> DataError:
    others = f" Nor is it {' or '.join(other_formats)}." if other_formats else ""
    found = "is a LeRobot dataset" if folder.has(INFO_PATH) else f"has no {INFO_PATH}"
    return DataError(
        f"{folder.path} has no .mcap files, and {found}.{others} {_remedy(folder)}", "missing-file"
    )


def _remedy(folder: Folder) -> str:
    if is_yaml(folder.path):
        return "A shape_meta config is opened with roboreel.from_config."
    above = [] if is_url(folder.path) else Path(folder.path).parents[:4]
    if root := next((each for each in above if os.path.exists(each / INFO_PATH)), None):
        return f"It lies within a dataset: give {root}."
    paths = folder.walk()
    if below := next((path for path in paths if path.endswith(f"/{INFO_PATH}")), None):
        return f"Give one dataset, such as {folder.locate(below.removesuffix(INFO_PATH))}."
    if "info.json" in map(os.path.basename, paths) and any(p.endswith(".parquet") for p in paths):
        return renaming(INFO_PATH, paths)
    return "Give the folder that holds the recordings (.mcap, .db3 or .bag), or meta/ and data/."
