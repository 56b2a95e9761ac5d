"""meta/info.json."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from roboreel._core.errors import DataError
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._formats.lerobot.features import parse_feature
from roboreel._storage.documents import read_json, to_number, to_whole
from roboreel._storage.folders import Folder

INFO_PATH = "meta/info.json"
UNFINISHED = ".roboreel-convert"
"""A file that is there until a conversion into the folder has finished."""


@dataclass(frozen=True)
class Info:
    version: str
    fps: float
    chunks_size: int
    features: dict[str, Feature]
    """The declared features that can be read, and the standard ones."""
    unreadable: dict[str, str]
    """The other declared features, each with the reason."""
    raw: dict[str, Any]

    @property
    def is_v3(self) -> bool:
        return self.version.startswith("v3")

    def total(self, name: str) -> int | None:
        """A stated total, if there is one that makes sense."""
        try:
            return to_whole(self.raw.get(name), name)
        except DataError:
            return None


def read_info(folder: Folder) -> Info:
    raw = read_json(folder.file(INFO_PATH))
    try:
        return parse_info(raw)
    except DataError as error:
        raise error.at(folder.locate(INFO_PATH)) from error


def parse_info(raw: dict[str, Any]) -> Info:
    for key in ("codebase_version", "fps", "features"):
        if raw.get(key) is None:
            raise DataError(f'"{key}" is missing. Add it.', "bad-metadata")
    version = "v" + str(raw["codebase_version"]).strip().lstrip("vV")
    if not version.startswith(("v2", "v3")):
        raise DataError(
            f"codebase_version is {raw['codebase_version']!r:.40}; roboreel reads v2.0, v2.1 "
            "and v3.0. Convert the dataset with LeRobot first.",
            "bad-metadata",
        )
    if raw.get("storage_format") not in (None, "lerobot"):
        raise DataError(
            f"storage_format is {raw['storage_format']!r:.40}, but only LeRobot's own parquet and "
            "MP4 layout can be read. Open the dataset that this one was made from.",
            "bad-metadata",
        )
    fps = to_number(raw["fps"], "fps")
    if not 1e-6 < fps < 1e6:
        raise DataError(f"fps should be a positive rate, but is {fps:g}.", "bad-metadata")
    if not isinstance(raw["features"], dict):
        raise DataError('"features" should map each key to its dtype and shape.', "bad-metadata")

    features, unreadable = {}, {}
    for key, declared in raw["features"].items():
        try:
            features[key] = parse_feature(key, declared)
        except DataError as error:
            unreadable[key] = f"{error} Correct {INFO_PATH} to read it."
    if features.pop("task", None):
        unreadable["task"] = 'a column is declared as "task", which is the text of task_index.'
    for key, standard in STANDARD_FEATURES.items():
        unreadable.pop(key, None)
        features[key] = _standard(features.get(key, standard), standard)
    chunks_size = to_whole(raw.get("chunks_size") or 1000, "chunks_size") or 1000
    return Info(
        version, int(fps) if fps.is_integer() else fps, chunks_size, features, unreadable, raw
    )


def _standard(declared: Feature, standard: Feature) -> Feature:
    """The declaration of a standard feature, unless it could not hold its values."""
    is_sound = declared.shape == (1,) and declared.is_numeric and declared.dtype != "bool"
    return declared if is_sound else standard
