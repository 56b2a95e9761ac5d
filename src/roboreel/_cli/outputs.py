"""Paths that a command will write to, checked before it starts its work."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from roboreel._core.arguments import require_path
from roboreel._core.errors import UsageError

_INPUT_ENDINGS = (
    *(".mcap", ".mcap.zstd", ".db3", ".bag", ".hdf5", ".h5"),
    *(".parquet", ".mp4", ".jsonl", "info.json", ".yaml", ".yml"),
)


def output_file(path: str | Path | None) -> Path | None:
    """With ~ expanded. It may exist, as a plain file that is no recording or config."""
    if path is None:
        return None
    target = _local(path)
    if os.path.exists(target) and not os.path.isfile(target):
        kind = "a folder" if os.path.isdir(target) else "not a plain file"
        raise UsageError(f"{target} cannot be written: it is {kind}. Give a file's name.")
    if os.path.exists(target) and os.path.realpath(target).lower().endswith(_INPUT_ENDINGS):
        raise UsageError(f"{target} is a recording or a config, and is kept. Give another name.")
    _require_writable(target, target.parent)
    return target


def output_folder(path: str | Path | None) -> Path | None:
    """With ~ expanded. It need not exist."""
    if path is None:
        return None
    target = _local(path)
    _require_writable(target, target)
    return target


def _local(path: str | Path) -> Path:
    text = require_path("An output", path)
    scheme, colon, rest = text.partition(":")
    if colon and scheme.isalnum() and rest.startswith("/"):
        raise UsageError(f"{text} is a URL, but output goes to local files. Upload it afterwards.")
    return Path(text)


def _require_writable(target: Path, folder: Path) -> None:
    """By trying it, in the nearest folder that exists: permission bits do not tell everything."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    try:
        target.exists()  # Fails if the name is too long.
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UsageError(
            f"{target} cannot be written: {nearest}: {error.strerror}. Choose another place."
        ) from error
