"""`MultiLeRobotDataset` for reading."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from roboreel._core.arguments import require_list
from roboreel._core.arrays import starts_of
from roboreel._core.errors import OutOfRangeError, UsageError
from roboreel._core.notices import warn
from roboreel._integrations.lerobot.dataset import LeRobotDataset
from roboreel._integrations.lerobot.hub import lerobot_home
from roboreel._integrations.lerobot.meta_statistics import Stats, aggregate
from roboreel._integrations.lerobot.samples import Deltas
from roboreel._storage.files import PathLike


class MultiLeRobotDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """The datasets in `root/<repo_id>`, one after another, with the features that all have.

    Args:
        repo_ids: Their names. A sample's `dataset_index` is a position in this list.
        root: The folder that holds them; LeRobot's own by default.
        episodes: By name, the `episode_index` values to keep; all by default.
        image_transforms: A function of an image tensor, or a list from `roboreel.transforms`, which
            runs compiled.
        delta_timestamps: For a key, offsets in seconds. They add a time axis and `<key>_is_pad`.
        tolerances_s: By name, the `tolerance_s` of `LeRobotDataset`.
        download_videos: Whether missing videos are downloaded too.
        video_backend: Accepted, with no effect.
        token: For a private repository, as `huggingface_hub` takes it.
        **options: For each `LeRobotDataset`, such as `image_size`.
    """

    def __init__(
        self,
        repo_ids: Sequence[str],
        root: PathLike | None = None,
        episodes: Mapping[str, Sequence[int] | None] | None = None,
        image_transforms: Any = None,
        delta_timestamps: Deltas | None = None,
        tolerances_s: Mapping[str, float] | None = None,
        download_videos: bool = True,
        video_backend: str | None = None,
        *,
        token: str | bool | None = None,
        **options: Any,
    ) -> None:
        self.repo_ids = require_list("repo_ids", repo_ids)
        if not self.repo_ids:
            raise UsageError("repo_ids names no dataset.")
        self.root = Path(root) if root else lerobot_home()
        self.repo_id_to_index = {repo_id: index for index, repo_id in enumerate(self.repo_ids)}
        self.tolerances_s = dict.fromkeys(self.repo_ids, 1e-4) | dict(tolerances_s or {})
        self.image_transforms, self.delta_timestamps = image_transforms, delta_timestamps
        self._datasets = [
            LeRobotDataset(
                repo_id,
                os.path.join(root or self.root, repo_id),
                (episodes or {}).get(repo_id),
                image_transforms,
                delta_timestamps,
                self.tolerances_s[repo_id],
                download_videos=download_videos,
                video_backend=video_backend,
                token=token,
                **options,
            )
            for repo_id in self.repo_ids
        ]
        first, keys = self._datasets[0], [set(each.features) for each in self._datasets]
        self.disabled_features = set.union(*keys) - set.intersection(*keys)
        if self.disabled_features:
            warn(f"Not every dataset has {sorted(self.disabled_features)}, so samples have none.")
        self.features = {k: f for k, f in first.features.items() if k not in self.disabled_features}
        self.camera_keys = [key for key in first.meta.camera_keys if key in self.features]
        self.video_frame_keys = [key for key in first.meta.video_keys if key in self.features]
        self.fps, self.video = first.fps, bool(first.meta.video_keys)
        self.tolerance_s = 1 / self.fps - 1e-4
        self._starts = starts_of(np.array([len(each) for each in self._datasets]))
        self.num_frames = int(self._starts[-1])
        self.num_episodes = sum(each.num_episodes for each in self._datasets)

    @functools.cached_property
    def stats(self) -> Stats:
        parts = [  # v2.0 stores no counts.
            {key: {"count": np.array([m.total_frames])} | found for key, found in m.stats.items()}
            for m in (each.meta for each in self._datasets)
        ]
        return aggregate(parts)

    def set_image_transforms(self, image_transforms: Any) -> None:
        """Change the image transforms of every dataset's later samples.

        Args:
            image_transforms: As the constructor takes them.
        """
        self.image_transforms = image_transforms
        for dataset in self._datasets:
            dataset.set_image_transforms(image_transforms)

    def clear_image_transforms(self) -> None:
        """Give later samples no image transforms."""
        self.set_image_transforms(None)

    def __len__(self) -> int:
        return self.num_frames

    def __getitem__(self, idx: int) -> dict[str, Any]:
        if not -len(self) <= idx < len(self):
            raise OutOfRangeError(f"The datasets have {len(self)} samples, so none at {idx}.")
        index = int(idx) % len(self)
        member = int(np.searchsorted(self._starts, index, "right")) - 1
        sample = self._datasets[member][index - int(self._starts[member])]
        kept = {key: value for key, value in sample.items() if key not in self.disabled_features}
        return kept | {"dataset_index": torch.tensor(member)}

    def __repr__(self) -> str:
        return f"<MultiLeRobotDataset {self.repo_ids}: {len(self)} samples>"
