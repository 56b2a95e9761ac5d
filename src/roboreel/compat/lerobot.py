"""`LeRobotDataset` for reading, on any version of the format. It needs torch, but not LeRobot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from roboreel._core.errors import require_flag, require_list
from roboreel._formats import opening
from roboreel._integrations.lerobot.hub import find_dataset
from roboreel._integrations.lerobot.metadata import LeRobotDatasetMetadata
from roboreel._integrations.lerobot.samples import Deltas, LeRobotSamples
from roboreel._media.resize import ResizeMode
from roboreel._sampling.cameras import ImageSize
from roboreel._source.selection import select
from roboreel._storage.files import PathLike

__all__ = ["LeRobotDataset", "LeRobotDatasetMetadata"]


class LeRobotDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """Takes LeRobot's reading arguments and gives LeRobot's samples.

    `video_backend` and the arguments for recording are accepted and have no effect. `image_size`,
    `resize` and `cache` are those of `roboreel.Dataset`. `image_transforms` may also be a list from
    `roboreel.transforms`, which runs compiled.
    """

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
        token: str | bool | None = None,
        batch_encoding_size: int = 1,
        image_size: ImageSize = None,
        resize: ResizeMode = "stretch",
        cache: bool = True,
    ) -> None:
        episodes = None if episodes is None else require_list("episodes", episodes)
        uint8 = ["video"] if require_flag("return_uint8", return_uint8) else []
        path = find_dataset(
            repo_id, root, revision, token=token, refresh=force_cache_sync, videos=download_videos
        )
        source = opening.open(path, depth_unit=depth_output_unit)
        self.meta = LeRobotDatasetMetadata.of(repo_id, source, revision)
        if episode_filter is not None:
            candidates = source.episode_indices.tolist() if episodes is None else episodes
            episodes = [
                episode for episode in candidates if episode_filter(self.meta.episodes[episode])
            ]
        self.repo_id, self.root, self.revision = repo_id, self.meta.root, revision
        self.episodes = None if episodes is None else list(episodes)
        self.delta_timestamps, self.tolerance_s = delta_timestamps, tolerance_s
        self._samples = LeRobotSamples(
            source if episodes is None else select(source, episodes),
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
        return len(self._samples.dataset.source.episodes)

    @property
    def image_transforms(self) -> Any:
        return self._samples.image_transforms

    @image_transforms.setter
    def image_transforms(self, transforms: Any) -> None:
        self._samples.image_transforms = transforms

    def set_image_transforms(self, image_transforms: Any) -> None:
        self.image_transforms = image_transforms

    def clear_image_transforms(self) -> None:
        self.image_transforms = None

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return self._samples.__getitems__(range(len(self))[idx])
        return self._samples[idx]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if type(self).__getitem__ is not LeRobotDataset.__getitem__:  # A subclass's must be used.
            return [self[index] for index in indices]
        return self._samples.__getitems__(indices)

    def __repr__(self) -> str:
        return f"<LeRobotDataset {self.repo_id}: {self.num_episodes} episodes, {len(self)} samples>"
