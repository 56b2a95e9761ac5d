"""Which file each of an entry's slot files was decoded from, so that outdated ones can be freed."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path

from roboreel._media.cache.entries import ORIGINS
from roboreel._media.cache.usage import DiskUsage
from roboreel._storage.cache_home import is_digest


def note_origin(slot_file: str, clip_name: str) -> None:
    """Nothing is noted of a remote file."""
    origin = next(filter(os.path.isfile, _paths_in(clip_name)), None)
    if origin is not None:
        folder, name = os.path.split(slot_file)
        with open(f"{folder}/{ORIGINS}", "a") as file:
            file.write(json.dumps([name, origin, _version(origin)]) + "\n")


def free_outdated(entry: Path, usage: DiskUsage) -> None:
    """Delete the slot files whose origin has changed or gone."""
    origins: dict[str, tuple[str, object]] = {}
    with contextlib.suppress(FileNotFoundError), open(entry / ORIGINS, errors="replace") as file:
        for line in file:
            with contextlib.suppress(ValueError, TypeError):  # A kill tore the line.
                name, origin, version = json.loads(line)
                origins[str(name)] = str(origin), version
    for name, (origin, version) in origins.items():
        if is_digest(name) and _version(origin) != version:
            usage.delete(entry / name)


def _paths_in(clip_name: str) -> list[str]:
    """A clip's name has its file's path first or after " in " or " of ", and up to a ":"."""
    starts = [match.end() for match in re.finditer(r"\A| in | of ", clip_name)]
    ends = [match.start() for match in re.finditer(r":|\Z", clip_name)]
    return [clip_name[start:end] for start in starts for end in reversed(ends)]


def _version(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]
