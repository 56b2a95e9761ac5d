"""Finding a dataset by its repo id, and fetching what LeRobot would into the places it uses."""

from __future__ import annotations

import glob
import importlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from roboreel._core.arguments import require_flag, require_path
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import warn
from roboreel._core.optional import import_optional
from roboreel._formats import registry
from roboreel._integrations.lerobot.inventory import Inventory, has_metadata
from roboreel._storage.files import PathLike, is_url
from roboreel._storage.folders import Folder

_TAGS = ("v3.0", "v2.1", "v2.0", "main")


def find_dataset(
    repo_id: str,
    root: PathLike | None = None,
    revision: str | None = None,
    *,
    token: str | bool | None = None,
    refresh: bool = False,
    videos: bool = True,
    episodes: Iterable[int] | None = None,
    subfolder: str | None = None,
) -> str:
    """`root` if the dataset is there; else LeRobot's copy; else a download into LeRobot's cache."""
    if root is not None and not subfolder and (own := _in_other_format(repo_id, root)):
        return own
    copy = LocalCopy(repo_id, root, revision, token=token, refresh=refresh, subfolder=subfolder)
    copy.complete(episodes, videos=videos)
    return copy.path


def _in_other_format(repo_id: str, root: PathLike) -> str | None:
    """`root`, if it is a local dataset in a format that is neither fetched nor needs a mapping."""
    if is_url(str(root)) or not (path := Path(require_path("root", root))).exists():
        return None
    found = {format.name for format in registry.candidates(Folder.at(path))}
    if not found or found & {"lerobot", "mcap"} or (path / repo_id).exists():
        return None
    if path.is_dir() and path.name != Path(repo_id).name:
        if Path(repo_id).suffix in (".hdf5", ".h5", ".zarr", ".zip"):
            raise UsageError(f"{path / repo_id} does not exist. Check dataset.repo_id.")
        warn(f"{path} has no {repo_id}, so the whole folder is read, as {min(found)}.")
    return str(path)


class LocalCopy:
    """A dataset on this machine. Making one fetches meta/ if need be, and `complete` the rest."""

    def __init__(
        self,
        repo_id: str,
        root: PathLike | None,
        revision: str | None,
        *,
        token: str | bool | None = None,
        refresh: bool = False,
        subfolder: str | None = None,
    ) -> None:
        self.repo_id, self.revision, self._token = repo_id, revision, token
        self._refresh = require_flag("force_cache_sync", refresh)
        self._prefix = _prefix_of(subfolder)
        self._is_fetched = False
        if root is not None and is_url(str(root)):
            self.path = f"{str(root).rstrip('/')}/{subfolder}" if subfolder else str(root)
            return
        self._root = None if root is None else Path(require_path("root", root))
        top = self._root or lerobot_home() / repo_id
        self.path = str(top / self._prefix)
        if not refresh and (root is not None or revision is None):
            for local in (top, top / repo_id):
                if has_metadata(local / self._prefix):
                    self._root, self.path = self._root and local, str(local / self._prefix)
                    return
        self._fetch_metadata()

    def complete(self, episodes: Iterable[int] | None = None, *, videos: bool = True) -> None:
        """Fetch these episodes' files, or with None the whole repository, if any is missing."""
        videos = require_flag("download_videos", videos)
        if is_url(self.path):
            return
        episodes = None if episodes is None else list(episodes)
        inventory = Inventory(Folder.at(self.path))
        missing = inventory.missing(episodes, videos=videos)
        if not missing and not self._refresh:
            return
        ignored = ["scores/*"] if videos else ["scores/*", "videos/*"]
        if self._keeps_edits and not inventory.missing(episodes, videos=False):
            ignored.append("data/*")
        wanted = ["*"] if episodes is None else map(glob.escape, inventory.files(episodes))
        try:
            if self._root is None and not self._is_fetched:  # The cache has a meta/ of its own.
                self._fetch_metadata()
            self._fetch(wanted, ignored)
        except (DataError, UsageError) as error:
            if self._is_fetched:
                raise
            warn(f"{self.path} lacks {missing[0]}. {error}")

    @property
    def _keeps_edits(self) -> bool:
        return self._root is not None and not self._refresh

    def _fetch_metadata(self) -> None:
        try:
            self._fetch(["meta/*"])
        except DataError:
            if self._refresh or not Path(self.path, "meta/info.json").exists():
                raise  # Otherwise opening it says what it lacks.

    def _fetch(self, wanted: Iterable[str], ignored: Iterable[str] = ()) -> None:
        hub = import_optional("huggingface_hub", f"Fetching {self.repo_id} into {self.path}")
        errors = importlib.import_module("huggingface_hub.errors")
        prefix = glob.escape(self._prefix)
        if self._keeps_edits and Path(self.path, "meta").is_dir():
            ignored = [*ignored, *map(glob.escape, Folder.at(self.path).walk("meta"))]
        patterns = {
            "allow_patterns": [prefix + pattern for pattern in wanted],
            "ignore_patterns": [prefix + pattern for pattern in ignored],
        }
        failure: Exception | None = None
        for tag in [self.revision] if self.revision else _TAGS:
            try:
                found = self._download(hub, tag, patterns)
            except (errors.RevisionNotFoundError, errors.LocalEntryNotFoundError) as error:
                failure = error
            except (errors.HfHubHTTPError, OSError, ValueError) as error:
                failure = error
                break
            else:
                self.path = str(Path(found, self._prefix))
                self.revision, self._is_fetched = tag, True
                return
        state = "" if has_metadata(Path(self.path)) else f"{self.path} holds no dataset, and "
        raise DataError(
            f"{state}{self.repo_id} could not be fetched from the Hub ({type(failure).__name__})."
            " Check the repo id, the revision and your login, or give its folder as root.",
            "missing-file",
        ) from failure

    def _download(self, hub: Any, tag: str, patterns: dict[str, list[str]]) -> str:
        options = {"repo_type": "dataset", "revision": tag, "token": self._token}
        if self._root is None:
            cache = lerobot_home() / "hub"
            return str(hub.snapshot_download(self.repo_id, cache_dir=cache, **options, **patterns))
        if not self._is_fetched and any(self._root.glob("*")):
            # With files in local_dir, the Hub's client takes a missing revision for being offline.
            with tempfile.TemporaryDirectory() as empty:
                hub.snapshot_download(self.repo_id, local_dir=empty, allow_patterns=[], **options)
        return str(hub.snapshot_download(self.repo_id, local_dir=self._root, **options, **patterns))


def lerobot_home() -> Path:
    hub_home = Path(
        os.environ.get("HF_HOME")
        or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "huggingface"
    )
    return Path(os.environ.get("HF_LEROBOT_HOME") or hub_home / "lerobot").expanduser()


def _prefix_of(subfolder: str | None) -> str:
    if subfolder is None:
        return ""
    if "\\" in subfolder or {"", ".", ".."} & set(subfolder.split("/")):
        raise UsageError(
            f'subfolder is a path within the repository, such as "arms/left", not {subfolder!r}.'
        )
    return f"{subfolder}/"
