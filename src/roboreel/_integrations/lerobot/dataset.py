"""`LeRobotDataset` for reading."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from roboreel._core.arguments import require_flag, require_list
from roboreel._core.arrays import starts_of
from roboreel._core.errors import UsageError
from roboreel._formats import opening
from roboreel._integrations.lerobot.hub import LocalCopy
from roboreel._integrations.lerobot.metadata import (
    LeRobotDatasetMetadata,
    RepoType,
    open_metadata,
    root_of,
)
from roboreel._integrations.lerobot.rows import RawRows
from roboreel._integrations.lerobot.samples import Deltas, LeRobotSamples
from roboreel._integrations.lerobot.tables import task_text
from roboreel._media.resize import ResizeMode
from roboreel._sampling.cameras import ImageSize
from roboreel._source.selection import select
from roboreel._storage.files import PathLike


class LeRobotDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """Takes LeRobot's reading arguments and gives LeRobot's samples.

    Args:
        repo_id: Its name on the Hub, such as "user/dataset".
        root: The dataset's folder or URL. By default LeRobot's copy, which is downloaded if need
            be.
        episodes: The `episode_index` values to keep; all by default.
        image_transforms: A function of an image tensor, or a list from `roboreel.transforms`, which
            runs compiled.
        delta_timestamps: For a key, offsets in seconds. They add a time axis and `<key>_is_pad`.
        tolerance_s: How far each of those offsets may lie from a whole number of frames.
        revision: The branch, tag or commit to download. By default the tag of the newest format
            version that it has, or else "main".
        force_cache_sync: Whether to download even though the files are here.
        download_videos: Whether missing videos are downloaded too.
        video_backend: Accepted, with no effect.
        episode_filter: Takes an episode's row of `meta.episodes`, and says whether to keep it.
        return_uint8: Whether video frames stay uint8, and do not become float32 in 0..1.
        depth_output_unit: "mm" or "m".
        repo_type: "dataset", or "bucket" for a bucket on the Hub, which is read in place.
        token: For a private repository, as `huggingface_hub` takes it.
        storage_options: For fsspec, where `root` is a URL.
        subfolder: The dataset's folder within a repository that holds several.
        image_size: As `roboreel.Dataset` takes it.
        resize: As `roboreel.Dataset` takes it.
        cache: Whether decoded frames are kept in the machine's frame cache.
        video_decoder_cache_size: Accepted, with no effect.
        batch_encoding_size: For recording, so it has no effect.
        rgb_encoder: For recording, so it has no effect.
        depth_encoder: For recording, so it has no effect.
        encoder_threads: For recording, so it has no effect.
        streaming_encoding: For recording, so it has no effect.
        encoder_queue_maxsize: For recording, so it has no effect.
    """

    writer = None

    def __init__(
        self,
        repo_id: str,
        root: PathLike | None = None,
        episodes: Sequence[int] | None = None,
        image_transforms: Any = None,
        delta_timestamps: Deltas | None = None,
        tolerance_s: float = 1e-4,
        revision: str | None = None,
        force_cache_sync: bool = False,
        download_videos: bool = True,
        video_backend: str | None = None,
        *,
        episode_filter: Callable[[dict[str, Any]], bool] | None = None,
        return_uint8: bool = False,
        depth_output_unit: Any = "mm",
        repo_type: RepoType = "dataset",
        token: str | bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
        subfolder: str | None = None,
        image_size: ImageSize = None,
        resize: ResizeMode = "stretch",
        cache: bool = True,
        video_decoder_cache_size: int | None = None,
        batch_encoding_size: int = 1,
        rgb_encoder: Any = None,
        depth_encoder: Any = None,
        encoder_threads: int | None = None,
        streaming_encoding: bool = False,
        encoder_queue_maxsize: int = 30,
    ) -> None:
        episodes = None if episodes is None else require_list("episodes", episodes)
        uint8 = ["video"] if require_flag("return_uint8", return_uint8) else []
        root = root_of(repo_id, root, repo_type)
        copy = LocalCopy(
            repo_id, root, revision, token=token, refresh=force_cache_sync, subfolder=subfolder
        )
        if episode_filter is not None:
            listed = open_metadata(copy.path, storage_options)
            meta = LeRobotDatasetMetadata.of(copy, listed, repo_type, subfolder)
            if not (episodes := meta.filter_episodes(episode_filter, episodes)):
                raise UsageError(f"episode_filter keeps no episode of {repo_id}.")
        copy.complete(episodes, videos=download_videos)
        source = opening.open(
            copy.path, depth_unit=depth_output_unit, storage_options=storage_options
        )
        self.meta = LeRobotDatasetMetadata.of(copy, source, repo_type, subfolder)
        self.repo_id, self.root, self.revision = repo_id, self.meta.root, self.meta.revision
        self.episodes = None if episodes is None else list(episodes)
        self.delta_timestamps, self.tolerance_s = delta_timestamps, tolerance_s
        self.depth_output_unit, self.video_backend = depth_output_unit, video_backend
        self._source = source if episodes is None else select(source, episodes)
        self._cache = cache
        self._samples = LeRobotSamples(
            self._source,
            delta_timestamps,
            image_transforms,
            tolerance_s=tolerance_s,
            uint8=uint8,
            image_size=image_size,
            resize=resize,
            cache=cache,
        )

    @property
    def fps(self) -> float:
        return self.meta.fps

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        return self.meta.features

    @property
    def num_frames(self) -> int:
        return len(self._samples)

    @property
    def num_episodes(self) -> int:
        return len(self._source.episodes)

    @property
    def reader(self) -> LeRobotDataset:
        """The dataset is its own reader."""
        return self

    @property
    def delta_indices(self) -> dict[str, list[int]] | None:
        windows = {key: offsets.tolist() for key, offsets in self._samples.dataset.windows.items()}
        return None if self.delta_timestamps is None else windows

    @functools.cached_property
    def absolute_to_relative_idx(self) -> dict[int, int] | None:
        """The position of each `index`. None unless episodes were chosen."""
        if self.episodes is None:
            return None
        indices = self._source.read(self._source.scan_all(), ["index"])["index"]
        return {index: position for position, index in enumerate(indices.tolist())}

    @functools.cached_property
    def episode_data_index(self) -> dict[str, Any]:
        """The positions at which each chosen episode begins and ends."""
        starts = starts_of(self._source.lengths)
        return {"from": torch.tensor(starts[:-1]), "to": torch.tensor(starts[1:])}

    @functools.cached_property
    def hf_dataset(self) -> Any:
        """It needs the `datasets` package. Changing it changes no sample."""
        return self._rows.as_hf_dataset()

    @property
    def hf_features(self) -> Any:
        return self.hf_dataset.features

    def select_columns(self, column_names: str | list[str]) -> Any:
        """Some columns of `hf_dataset`.

        Args:
            column_names: One name, or a list.
        """
        return self.hf_dataset.select_columns(column_names)

    def get_raw_item(self, idx: int) -> dict[str, Any]:
        """A stored row, without windows, video frames or transforms.

        Args:
            idx: The sample's number.
        """
        return self._rows[idx]

    def get_episodes_file_paths(self) -> list[str]:
        """The data and video files of the chosen episodes, relative to `root`."""
        return self.meta._inventory.files(self.episodes)

    @property
    def image_transforms(self) -> Any:
        return self._samples.image_transforms

    @image_transforms.setter
    def image_transforms(self, transforms: Any) -> None:
        self._samples.image_transforms = transforms

    def set_image_transforms(self, image_transforms: Any) -> None:
        """Change the image transforms of later samples.

        Args:
            image_transforms: As the constructor takes them.
        """
        self.image_transforms = image_transforms

    def clear_image_transforms(self) -> None:
        """Give later samples no image transforms."""
        self.image_transforms = None

    def has_pending_frames(self) -> bool:
        """False, since nothing is recorded."""
        return False

    def finalize(self) -> None:
        """Nothing is held open."""

    def get_item(self, idx: int) -> dict[str, Any]:
        """One sample.

        Args:
            idx: Its number.
        """
        return self.get_items([idx])[0]

    def get_items(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Several samples in one read.

        Args:
            indices: Their numbers.
        """
        samples = self._samples.__getitems__(indices)
        if (tasks := vars(self.meta).get("tasks")) is not None:  # A script may have edited it.
            texts = functools.cache(functools.partial(task_text, tasks))
            for sample in samples:
                if (text := texts(int(sample["task_index"]))) is not None:
                    sample["task"] = text
        return samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return self.get_items(range(len(self))[idx])
        return self.get_item(idx)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if type(self).__getitem__ is not LeRobotDataset.__getitem__:  # A subclass's must be used.
            return [self[index] for index in indices]
        return self.get_items(indices)

    @functools.cached_property
    def _rows(self) -> RawRows:
        return RawRows(self._source, cache=self._cache)

    def __repr__(self) -> str:
        return f"<LeRobotDataset {self.repo_id}: {self.num_episodes} episodes, {len(self)} samples>"
