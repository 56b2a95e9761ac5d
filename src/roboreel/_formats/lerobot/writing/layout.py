"""What a dataset that is being written holds, and where its files go."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from roboreel._core.feature import Feature
from roboreel._formats.lerobot.features import (
    declare,
)
from roboreel._formats.lerobot.paths import V2_DATA, V2_VIDEO, V3_DATA, V3_VIDEO, fill

VERSIONS = ("v3.0", "v2.1")
V3_EPISODES = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
STAGING = ".roboreel"
"""A folder that exists only while a writer is at work, or after it was killed."""
LOOSE_CHUNK = 900
"""In v3.0 each saved episode has files of its own, from this chunk on, until they are packed.
They sort after the packed ones, which matters because LeRobot reads rows in order of file name."""

TIME_TOLERANCE = 5e-5
"""Half the seconds by which LeRobot lets a row's timestamp miss its frame."""
_V2_ONLY = ("total_videos", "total_chunks")
_V3_ONLY = ("data_files_size_in_mb", "video_files_size_in_mb")


@dataclass(frozen=True)
class Layout:
    version: str
    fps: float
    features: dict[str, Feature]
    details: dict[str, Any] = field(default_factory=dict)
    """The other keys of info.json, known or not."""

    @property
    def is_v3(self) -> bool:
        return self.version == "v3.0"

    @property
    def video_keys(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype == "video"]

    @property
    def chunks_size(self) -> int:
        return int(self.details.get("chunks_size") or 1000)

    @property
    def _templates(self) -> tuple[str, str]:
        return (V3_DATA, V3_VIDEO) if self.is_v3 else (V2_DATA, V2_VIDEO)

    def file_bytes(self, kind: str) -> float:
        """The size at which a "data" or "video" file rolls over."""
        return float(self.info(0, 0, 0)[f"{kind}_files_size_in_mb"]) * 2**20

    def path(self, key: str | None, episode: int, pointer: tuple[int, int]) -> str:
        """The file of the rows (no `key`) or of a camera."""
        return fill(
            self._templates[key is not None],
            video_key=key,
            episode_index=episode,
            episode_chunk=episode // self.chunks_size,
            chunk_index=pointer[0],
            file_index=pointer[1],
        )

    def info(self, episodes: int, frames: int, tasks: int) -> dict[str, Any]:
        """The content of info.json."""
        info: dict[str, Any] = {"codebase_version": self.version, "robot_type": None}
        info |= dict(zip(_V3_ONLY, (100, 200), strict=True)) | self.details
        declared = self.details.get("features", {})
        info |= {
            "codebase_version": self.version,
            "fps": self.fps,
            "total_episodes": episodes,
            "total_frames": frames,
            "total_tasks": tasks,
            "total_videos": episodes * len(self.video_keys),
            "total_chunks": -(-episodes // self.chunks_size),
            "chunks_size": self.chunks_size,
            "splits": _splits(self.details, episodes),
            "data_path": self._templates[0],
            "video_path": self._templates[1] if self.video_keys else None,
            "features": {
                key: _unknown(declared.get(key)) | declare(f) for key, f in self.features.items()
            },
        }
        return {key: info[key] for key in info if key not in (_V2_ONLY if self.is_v3 else _V3_ONLY)}


def loose_pointer(number: int) -> tuple[int, int]:
    """The chunk and file of an episode that is saved after `number` other unpacked ones."""
    return LOOSE_CHUNK + number // 1000, number % 1000


def _splits(details: Mapping[str, Any], episodes: int) -> Any:
    """A dataset's own splits hold once it has the episodes that they were made for."""
    splits, total = details.get("splits"), details.get("total_episodes")
    is_own = isinstance(splits, dict) and splits.keys() - {"train"}
    if is_own and isinstance(total, int) and total <= episodes:
        return splits
    return {"train": f"0:{episodes}"}


def _unknown(declared: Any) -> dict[str, Any]:
    known = ("dtype", "shape", "names", "info", "video_info")
    return (
        {k: v for k, v in declared.items() if k not in known} if isinstance(declared, dict) else {}
    )
