"""`LeRobotDataset.meta`, without LeRobot."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, cast

from roboreel._core.arguments import require_choice
from roboreel._core.arrays import starts_of
from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import without_warnings
from roboreel._formats import opening
from roboreel._formats.lerobot.features import declare
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._integrations.lerobot import meta_statistics
from roboreel._integrations.lerobot.hub import LocalCopy
from roboreel._integrations.lerobot.inventory import Inventory
from roboreel._integrations.lerobot.tables import EpisodeTable, InfoDict, Row, task_table
from roboreel._source.source import Source
from roboreel._storage.files import PathLike, is_url
from roboreel._storage.folders import Folder
from roboreel._tools.stored_statistics import in_unit

RepoType = Literal["dataset", "bucket"]


def root_of(repo_id: str, root: PathLike | None, repo_type: RepoType) -> PathLike | None:
    require_choice("repo_type", repo_type, ("dataset", "bucket"))
    return f"hf://buckets/{repo_id}" if root is None and repo_type == "bucket" else root


def open_metadata(path: str, storage_options: Mapping[str, Any] | None = None) -> Source:
    """Without the warnings about files that nobody has asked for yet."""
    if is_url(path) or not Inventory(Folder.at(path)).missing():
        return opening.open(path, storage_options=storage_options)
    with without_warnings():
        return opening.open(path)


class LeRobotDatasetMetadata:
    """LeRobot's attributes for reading. Making one fetches meta/ and nothing else.

    Args:
        repo_id: Its name on the Hub, such as "user/dataset".
        root: The dataset's folder or URL. By default LeRobot's copy, which is downloaded if need
            be.
        revision: The branch, tag or commit to download. By default the tag of the newest format
            version that it has, or else "main".
        force_cache_sync: Whether to download even though the files are here.
        metadata_buffer_size: For recording, so it has no effect.
        repo_type: "dataset", or "bucket" for a bucket on the Hub, which is read in place.
        token: For a private repository, as `huggingface_hub` takes it.
        subfolder: The dataset's folder within a repository that holds several.
    """

    def __init__(
        self,
        repo_id: str,
        root: PathLike | None = None,
        revision: str | None = None,
        force_cache_sync: bool = False,
        metadata_buffer_size: int = 10,
        *,
        repo_type: RepoType = "dataset",
        token: str | bool | None = None,
        subfolder: str | None = None,
    ) -> None:
        root = root_of(repo_id, root, repo_type)
        copy = LocalCopy(
            repo_id, root, revision, token=token, refresh=force_cache_sync, subfolder=subfolder
        )
        self._adopt(copy, open_metadata(copy.path), repo_type, subfolder)

    @classmethod
    def of(
        cls, copy: LocalCopy, source: Source, repo_type: RepoType, subfolder: str | None
    ) -> LeRobotDatasetMetadata:
        """The metadata of a dataset that is open already, as `LeRobotDataset` makes it.

        Args:
            copy: Where the dataset was found.
            source: The dataset, opened.
            repo_type: "dataset" or "bucket".
            subfolder: Its folder within the repository, if any.
        """
        meta = cls.__new__(cls)
        meta._adopt(copy, source, repo_type, subfolder)
        return meta

    def _adopt(
        self, copy: LocalCopy, source: Source, repo_type: RepoType, subfolder: str | None
    ) -> None:
        self._source, self._reader = source, cast(LeRobotReader, source.reader)
        stated = self._reader.meta
        self.repo_id, self.repo_type, self.subfolder = copy.repo_id, repo_type, subfolder
        self.root, self.revision = Path(source.name), copy.revision or stated.version
        self.url_root = f"hf://{repo_type}s/{self.repo_id}/{subfolder or ''}".rstrip("/")
        videos = {key: f for key, f in stated.features.items() if f.dtype == "video"}
        known = videos | source.features  # A camera is listed though its files are not here.
        self._features = {key: known[key] for key in stated.features | known if key in known}
        self.features = {key: declare(f) | {"shape": f.shape} for key, f in self._features.items()}
        self.info = info = InfoDict(stated.raw, features=self.features)
        self.fps, self.robot_type, self.storage_format = source.fps, info.robot_type, "lerobot"
        self.data_path, self.video_path = info.data_path, info.video_path
        self.chunks_size = stated.chunks_size
        self.data_files_size_in_mb = info.data_files_size_in_mb
        self.video_files_size_in_mb = info.video_files_size_in_mb
        self.total_episodes, self.total_tasks = len(source.episodes), len(source.tasks)
        self.total_chunks = -(-self.total_episodes // self.chunks_size)
        self._depth_units = {key: f.unit for key, f in source.features.items() if f.unit}

    @property
    def total_frames(self) -> int:
        return self._source.num_frames

    @property
    def names(self) -> dict[str, Any]:
        return {key: feature["names"] for key, feature in self.features.items()}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: feature["shape"] for key, feature in self.features.items()}

    @property
    def camera_keys(self) -> list[str]:
        return self._keys_of("video", "image")

    @property
    def video_keys(self) -> list[str]:
        return self._keys_of("video")

    @property
    def image_keys(self) -> list[str]:
        return self._keys_of("image")

    @property
    def depth_keys(self) -> list[str]:
        return [key for key, feature in self._features.items() if feature.unit]

    @property
    def has_language_columns(self) -> bool:
        return bool(self._keys_of("language"))

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Those that meta/info.json declares, else LeRobot's defaults where it is installed."""
        tools = self.info.tools
        if not tools and importlib.util.find_spec("lerobot"):
            tools = importlib.import_module("lerobot.datasets.language").DEFAULT_TOOLS
        return [dict(tool) for tool in tools or ()]

    @functools.cached_property
    def stats(self) -> meta_statistics.Stats:
        """Exact, unless some episodes' rows were not downloaded. Then they are the stored ones."""
        is_remote = is_url(self._source.name)
        if not is_remote and self._inventory.missing(videos=False):
            return meta_statistics.stored_stats(self._reader)
        has_videos = is_remote or not self._inventory.missing()
        return meta_statistics.measured_stats(self._source, self._reader, has_videos=has_videos)

    @functools.cached_property
    def episodes_stats(self) -> dict[int, meta_statistics.Stats]:
        """As a v2.1 dataset stores them. Empty for the other versions."""
        return meta_statistics.episodes_stats(self._reader)

    def rescale_depth_stats(self, output_unit: str) -> None:
        """Change the depth cameras' entries of `stats` to another unit.

        Args:
            output_unit: "mm" or "m".
        """
        require_choice("output_unit", output_unit, ("mm", "m"))
        for key in self._depth_units.keys() & self.stats.keys():
            self.stats[key] = in_unit(self.stats[key], self._depth_units[key], output_unit)
            self._depth_units[key] = output_unit

    @functools.cached_property
    def tasks(self) -> Any:
        """Samples follow any change to it."""
        return task_table(self._source.tasks)

    @property
    def task_to_task_index(self) -> dict[str, int]:
        if isinstance(tasks := self.tasks, Mapping):
            return {text: index for index, text in reversed(list(tasks.items()))}
        return dict(zip(tasks.index[::-1], tasks["task_index"].tolist()[::-1], strict=True))

    def get_task_index(self, task: str) -> int | None:
        """A task's `task_index`, or None if the dataset lacks it.

        Args:
            task: Its text.
        """
        return self.task_to_task_index.get(task)

    @functools.cached_property
    def episodes(self) -> EpisodeTable:
        source, catalog = self._source, self._reader.catalog
        starts = starts_of(source.lengths).tolist()
        extras = [episode.metadata for episode in source.episodes]
        further = dict.fromkeys(name for each in extras for name in each)
        columns: dict[str, list[Any]] = {
            name: (column if name.endswith("timestamp") else catalog.whole(name)).tolist()
            for name, column in catalog.numbers.items()
        }
        columns |= {name: [each.get(name) for each in extras] for name in further}
        columns |= {
            "episode_index": source.episode_indices.tolist(),
            "tasks": list(map(list, catalog.tasks)),
            "length": source.lengths.tolist(),
            "dataset_from_index": starts[:-1],
            "dataset_to_index": starts[1:],
        }
        return EpisodeTable(columns)

    def filter_episodes(
        self, predicate: Callable[[Row], bool], candidates: Iterable[int] | None = None
    ) -> list[int]:
        """The `episode_index` of each episode that passes a test.

        Args:
            predicate: Takes a row of `episodes`, and says whether to keep it.
            candidates: The episodes to test; all by default.
        """
        rows = self.episodes if candidates is None else self.episodes.select(sorted({*candidates}))
        return [row["episode_index"] for row in rows if predicate(row)]

    def get_data_file_path(self, ep_index: int) -> Path:
        """The file that holds an episode's rows, relative to `root`.

        Args:
            ep_index: Its `episode_index`.
        """
        return Path(self._inventory.layouts[None][self.episodes.position(ep_index)])

    def get_video_file_path(self, ep_index: int, vid_key: str) -> Path:
        """The file that holds an episode's video, relative to `root`.

        Args:
            ep_index: Its `episode_index`.
            vid_key: The camera.
        """
        if vid_key not in self.video_keys:
            raise UsageError(f"{vid_key!r} is no video key. {suggest(vid_key, self.video_keys)}")
        return Path(self._inventory.layouts[vid_key][self.episodes.position(ep_index)])

    def get_episode_chunk(self, ep_index: int) -> int:
        """The number of the chunk folder that holds an episode of a v2 dataset.

        Args:
            ep_index: Its `episode_index`.
        """
        return ep_index // self.chunks_size

    def get_chunk_settings(self) -> dict[str, int]:
        """The sizes at which folders and files roll over."""
        names = ("chunks_size", "data_files_size_in_mb", "video_files_size_in_mb")
        return {name: getattr(self, name) for name in names}

    def ensure_readable(self) -> None:
        """It always is."""

    def finalize(self) -> None:
        """Nothing is held open."""

    @functools.cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self._reader.folder)

    def _keys_of(self, *dtypes: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature["dtype"] in dtypes]

    def __repr__(self) -> str:
        return f"<LeRobotDatasetMetadata {self.repo_id}: {self.total_episodes} episodes>"
