"""Recognises RLDS, and finds the folder of its newest version."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from roboreel.formats import DataError, Folder, Options, Reader, UsageError, natural_key

INFO, FEATURES = "dataset_info.json", "features.json"
_IN_VERSION = re.compile(r"(?:[^/]+/){0,2}\d+\.\d+\.\d+/(?:dataset_info|features)\.json")
_SHARD = re.compile(r"[^/]+\.tfrecord-\d+(-of-\d+)?")


class RldsFormat:
    name = "rlds"

    def detect(self, root: Folder) -> bool:
        if root.is_file():
            return bool(_SHARD.fullmatch(posixpath.basename(root.path)))
        if root.has("meta/info.json"):
            return False
        if root.has(INFO) and root.has(FEATURES):
            return True
        paths = root.walk()
        is_here = any(_IN_VERSION.fullmatch(path) or _SHARD.fullmatch(path) for path in paths)
        # Recordings often lie beside what was converted from them.
        return is_here and not any(path.endswith(".mcap") for path in paths)

    def open(self, roots: list[Folder], options: Options) -> Sequence[Reader]:
        from roboreel._formats.rlds.reader import RldsReader

        return [RldsReader(root, _version_folder(root), options) for root in roots]


def _version_folder(root: Folder) -> str:
    if root.is_file():
        raise UsageError(
            f"{root.path} is one file of an RLDS dataset. Give the folder, with its {FEATURES}."
        )
    if root.has(INFO) or root.has(FEATURES):
        return "."
    versions = {posixpath.dirname(path) for path in root.walk() if _IN_VERSION.fullmatch(path)}
    if not versions:
        raise DataError(
            f"{root.path} has no {INFO} and {FEATURES}, which say what its records hold.",
            "missing-file",
            "Download them from where the shards came.",
        )
    datasets = sorted({posixpath.dirname(path) or "." for path in versions}, key=natural_key)
    if len(datasets) > 1:
        raise UsageError(
            f"{root.path} holds {len(datasets)} RLDS datasets. Give one, such as"
            f" {root.locate(datasets[0])}, or a list of them."
        )
    return max(versions, key=natural_key)
