"""The dataset classes of mcap-data-loader, over `roboreel.mcap`."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

import roboreel.mcap
from roboreel._core.errors import DataError, OutOfRangeError, UsageError
from roboreel._formats.messages.float_arrays import is_float_array
from roboreel._integrations.mcap_steps import LOG_STAMPS, Steps
from roboreel._statistics.pooling import pool
from roboreel._statistics.summary import Statistics, Summary

__all__ = [
    "DecodeConfig",
    "McapFlatBuffersEpisodeDataset",
    "McapFlatBuffersEpisodeDatasetConfig",
    "McapFlatBuffersSampleDataset",
    "McapFlatBuffersSampleDatasetConfig",
]


class DecodeConfig(pydantic.BaseModel, frozen=True):
    """How video is decoded. mcap-data-loader's other settings are accepted, with no effect.

    Args:
        frame_format: "bgr24" or "rgb24".
    """

    frame_format: str = pydantic.Field("bgr24", pattern="^(bgr|rgb)24$")


class McapFlatBuffersSampleDatasetConfig(pydantic.BaseModel, frozen=True, extra="forbid"):
    """What to read of one file.

    Args:
        data_root: The file.
        keys: Topics and attachments to read, by name.
        topics: Further topics, or None for all that have messages.
        attachments: Further attachments, or None for all videos and `log_stamps`.
        extra_keys: Whether names that the file lacks are skipped, and not refused.
        strict: Accepted, with no effect.
        with_timestamp: Whether each value comes as `{"data": value, "t": stamp}`.
        with_step: Whether a sample has its number as "step".
        with_file: Whether it has the file's path as "file".
        media_configs: How video is decoded. It is BGR by default.
        cache_stream: Accepted, with no effect.
    """

    data_root: Path
    keys: tuple[str, ...] = ()
    topics: tuple[str, ...] | None = ()
    attachments: tuple[str, ...] | None = ()
    extra_keys: bool = False
    strict: bool = True
    with_timestamp: bool = True
    with_step: bool = True
    with_file: bool = False
    media_configs: tuple[DecodeConfig, ...] = ()
    cache_stream: bool = False


class McapFlatBuffersEpisodeDatasetConfig(McapFlatBuffersSampleDatasetConfig, frozen=True):
    """The settings of `McapFlatBuffersSampleDatasetConfig`, where `data_root` is a folder."""


class _Reader:
    def __init__(self, recording: roboreel.mcap.Recording) -> None:
        self._recording = recording

    def all_topic_names(self) -> set[str]:
        return set(self._recording.topics)

    def all_attachment_names(self) -> set[str]:
        return set(self._recording.attachments)


class McapFlatBuffersSampleDataset(Sequence[dict[str, Any]]):
    """The steps of one file.

    Args:
        config: The file, and what to read of it.
    """

    def __init__(self, config: McapFlatBuffersSampleDatasetConfig) -> None:
        self._recording, *others = _episodes(config.data_root)
        if others:
            raise UsageError(
                f"{config.data_root} holds several episodes. Use McapFlatBuffersEpisodeDataset."
            )
        self.config = config
        self.stem = self._recording.name
        self.reader = _Reader(self._recording)

    @property
    def metadata(self) -> dict[str, dict[str, str]]:
        return self._recording.metadata

    def statistics(self) -> dict[str, dict[str, Any]]:
        """Of every FloatArray topic, whatever `keys` says. The std divides by n."""
        return {topic: _as_sums(found, 0) for topic, found in self._moments().items()}

    def close(self) -> None:
        """No file is held open."""

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[step] for step in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(
                f"{self.config.data_root} has {len(self)} steps, so none at {index}."
            )
        config, step = self.config, index % len(self)
        sample = self._steps.sample(step, with_timestamp=config.with_timestamp)
        wanted = {
            "step": (config.with_step, np.array(step)),
            "file": (config.with_file, np.array(str(config.data_root))),
        }
        for key, (is_wanted, value) in wanted.items():
            if is_wanted:
                sample[key] = {"data": value, "t": 0} if config.with_timestamp else value
        return sample

    @functools.cached_property
    def _steps(self) -> Steps:
        config, recording = self.config, self._recording
        timed = [
            name
            for name, each in recording.attachments.items()
            if each.is_video or name == LOG_STAMPS
        ]
        topics = [name for name, topic in recording.topics.items() if topic.count]
        keys = [*config.keys, *(topics if config.topics is None else config.topics)]
        keys += timed if config.attachments is None else config.attachments
        keys = [
            key for key in dict.fromkeys(keys) if not config.extra_keys or key in (*topics, *timed)
        ]
        return Steps(
            recording,
            keys,
            video_is_bgr=all(each.frame_format == "bgr24" for each in config.media_configs),
        )

    def _moments(self) -> dict[str, Statistics]:
        found = {}
        for name, topic in self._recording.topics.items():
            if is_float_array(topic):
                values = self._recording.column(name).values
                (summary := Summary(values.shape[1:])).add(values)
                found[name] = summary.result(()) | {"count": np.array([len(values)])}
        return found


class McapFlatBuffersEpisodeDataset(Sequence[McapFlatBuffersSampleDataset]):
    """The episodes of a folder, in natural order.

    Args:
        config: The folder, and what to read of each file.
    """

    def __init__(self, config: McapFlatBuffersEpisodeDatasetConfig) -> None:
        self.config = config
        self.all_files = [
            Path(episode.file_sets[0].path) for episode in _episodes(config.data_root)
        ]

    def statistics(self) -> dict[str, dict[str, Any]]:
        """Of every FloatArray topic, whatever `keys` says. The std divides by n - 1."""
        pooled: dict[str, Statistics] = {}
        for episode in self:
            for topic, found in episode._moments().items():
                pooled[topic] = pool(pooled[topic], found) if topic in pooled else found
        return {topic: _as_sums(found, 1) for topic, found in pooled.items()}

    def __len__(self) -> int:
        return len(self.all_files)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        return McapFlatBuffersSampleDataset(
            self.config.model_copy(update={"data_root": self.all_files[index]})
        )

    def __iter__(self) -> Iterator[McapFlatBuffersSampleDataset]:
        return map(self.__getitem__, range(len(self)))


def _episodes(root: Path) -> list[roboreel.mcap.Recording]:
    try:
        return roboreel.mcap.episodes(root)
    except DataError as error:  # The peer raises a ValueError, which a UsageError is.
        raise UsageError(str(error)) from error


def _as_sums(found: Statistics, lost_degrees: int) -> dict[str, Any]:
    count, mean, std = int(found["count"][0]), found["mean"], found["std"]
    return {
        "n": count,
        "sum": count * mean,
        "sum_sq": count * (mean**2 + std**2),
        "min": found["min"],
        "max": found["max"],
        "mean": mean,
        "std": std * np.sqrt(count / max(1, count - lost_degrees)),
    }
