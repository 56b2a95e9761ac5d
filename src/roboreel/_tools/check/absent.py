"""What a LeRobot dataset declares but does not deliver, and where it may lie instead."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from roboreel._core.feature import CAMERA_DTYPES
from roboreel._formats.lerobot.misnamed import renaming
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._tools.check.findings import Finding

_STATE_OR_ACTION = re.compile(r"(?!annotation\.)(.*[._])?(state|action)s?([._].*)?")


def graded(finding: Finding, dataset: LeRobotReader) -> Finding:
    """To lose a camera, a state or an action spoils training, unless nobody asked for it."""
    key = finding.feature
    if finding.code != "absent-feature" or key not in dataset.absent or key is None:
        return finding
    if _dtype(dataset, key) in CAMERA_DTYPES or _STATE_OR_ACTION.fullmatch(key):
        return dataclasses.replace(finding, severity="error")
    return finding


def misnamed_folders(dataset: LeRobotReader) -> Iterator[Finding]:
    """For the rows, and each camera, of which no file is where it should be."""
    if not len(dataset.catalog):
        return
    lost = [key for key in dataset.absent if _dtype(dataset, key) == "video"]
    missing = {
        key: files for key in (None, *lost) if not (files := _files(dataset, key)).any_exist()
    }
    if not missing:
        return
    used = {path for files in dataset.episode_files() for path in files.layout}
    others = [p for p in dataset.folder.walk() if p not in used and not p.startswith("meta/")]
    for key, files in missing.items():
        if guess := renaming(files.layout[0], others):
            message = f"{dataset.name}: no file of {key or 'the rows'} is in its place. {guess}"
            yield Finding("misnamed-folder", "error", message, None, key)


def _files(dataset: LeRobotReader, key: str | None) -> EpisodeFiles:
    return EpisodeFiles(dataset.folder, dataset.meta, dataset.catalog, dataset.notices, key)


def _dtype(dataset: LeRobotReader, key: str) -> object:
    declared = dataset.meta.raw["features"].get(key)
    return declared.get("dtype") if isinstance(declared, dict) else None
