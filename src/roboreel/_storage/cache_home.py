"""Where the cache lives and how large it may grow."""

from __future__ import annotations

import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

import platformdirs
import xxhash

from roboreel._core.errors import UsageError

FORMAT = "v1"
"""The subfolder of this cache format. Another format takes another, and ignores this one."""
DEFAULT_SHARE = 0.25

_NETWORK = ("nfs", "cifs", "smb", "lustre", "gpfs", "ceph", "beegfs", "wekafs", "fuse.", "9p")


def cache_home() -> Path:
    if chosen := os.environ.get("ROBOREEL_CACHE_DIR"):
        return _home_in(os.path.expanduser(chosen)).absolute()
    return _home_in(_on_local_disk(platformdirs.user_cache_dir("roboreel")))


@functools.cache
def _home_in(folder: str) -> Path:
    """Opening a dataset asks for this several times an episode."""
    return Path(folder, FORMAT)


@functools.cache
def _on_local_disk(usual: str) -> str:
    if is_on_network(Path(usual)):
        return os.path.join(tempfile.gettempdir(), f"roboreel-{os.getuid()}")
    return usual


def cache_budget(home: Path, used: int) -> int:
    """The bytes that the cache may hold, given that it holds `used` now."""
    if stated := os.environ.get("ROBOREEL_CACHE_SIZE"):
        return parse_size(stated)
    existing = next(folder for folder in (home, *home.parents) if folder.exists())
    return int((shutil.disk_usage(existing).free + used) * DEFAULT_SHARE)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?(?:e\d{1,2})?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if match is None:
        raise UsageError(f'ROBOREEL_CACHE_SIZE must be a size such as "50GB", not {text!r}.')
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def is_on_network(path: Path, mounts: Path = Path("/proc/mounts")) -> bool:
    if not mounts.exists():
        return False
    rows = (line.split() for line in mounts.read_text(errors="replace").splitlines())
    kinds = {Path(row[1].replace("\\040", " ")): row[2] for row in rows}
    real = path.resolve()
    kind = next((kinds[folder] for folder in (real, *real.parents) if folder in kinds), "")
    return kind.startswith(_NETWORK)


def is_digest(name: str) -> bool:
    """Whether a file or folder is named as the cache names its own."""
    return re.fullmatch(r"[0-9a-f]{32}", name) is not None


def digest(*parts: object) -> str:
    """A name that is the same for equal parts, in every process and run.

    One that is stored outside the cache takes built-in values only, or classes through `spelled`.

    Args:
        *parts: Values whose `repr` says all about them. Give an array's bytes, and not the array.
    """
    return xxhash.xxh3_128_hexdigest(repr(parts).encode(errors="backslashreplace"))
