"""Finding a dataset by its repo id, in the places where LeRobot keeps and downloads them."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from roboreel._core.errors import DataError, require_flag, require_path
from roboreel._core.optional import import_optional
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._storage.files import PathLike

_TAGS = ("v3.0", "v2.1", "v2.0", "main")


def find_dataset(
    repo_id: str,
    root: PathLike | None = None,
    revision: str | None = None,
    *,
    token: str | bool | None = None,
    refresh: bool = False,
    videos: bool = True,
) -> str:
    """`root` if the dataset is there; else LeRobot's copy; else a download into LeRobot's cache."""
    refresh = require_flag("force_cache_sync", refresh)
    videos = require_flag("download_videos", videos)
    if root is not None and "://" in str(root):
        return str(root)
    folder = _home() / repo_id if root is None else Path(require_path("root", root))
    if not refresh and (root is not None or revision is None):
        for local in (folder, folder / repo_id):
            if (local / INFO_PATH).exists():
                return str(local)
    hub = import_optional("huggingface_hub", f"{folder} holds no dataset, and fetching {repo_id}")
    errors = importlib.import_module("huggingface_hub.errors")
    place = {"cache_dir": _home() / "hub"} if root is None else {"local_dir": folder}
    failure: Exception | None = None
    for tag in [revision] if revision else _TAGS:
        try:
            ignored = None if videos else "videos/*"
            found = hub.snapshot_download(
                repo_id,
                repo_type="dataset",
                revision=tag,
                token=token,
                ignore_patterns=ignored,
                **place,
            )
            return str(found)
        except (errors.RevisionNotFoundError, errors.LocalEntryNotFoundError) as error:
            failure = error
        except (errors.HfHubHTTPError, OSError, ValueError) as error:
            failure = error
            break
    raise DataError(
        f"{folder} holds no dataset, and {repo_id} could not be fetched from the Hub"
        f" ({type(failure).__name__}). Check the repo id, the revision and your login, or give its"
        " folder as root.",
        "missing-file",
    ) from failure


def _home() -> Path:
    hub_home = Path(
        os.environ.get("HF_HOME")
        or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "huggingface"
    )
    return Path(os.environ.get("HF_LEROBOT_HOME") or hub_home / "lerobot").expanduser()
