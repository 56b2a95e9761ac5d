"""Other wordings of a sample's task, for training."""

from __future__ import annotations

import zlib

import pyarrow as pa
import pyarrow.parquet as pq

from roboreel._config.directories import Directory
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import warn
from roboreel._sampling.batches import Request
from roboreel._sampling.dataset import Dataset
from roboreel.transforms._base import generator

_SALT = zlib.crc32(b"task_alternatives")


class Instructions:
    """An episode's text in `episode_tasks`, else one of its task and the `task_alternatives`.

    Attributes:
        keys: The columns of alternatives that the directory has.
    """

    def __init__(self, directory: Directory, seed: int, *, is_training: bool) -> None:
        settings, self._seed = directory.entry.settings, seed
        self.keys = _text_columns(directory) if is_training else []
        name = settings.episode_tasks
        self._by_episode = _read_episode_tasks(directory, name) if is_training and name else {}

    def of(self, dataset: Dataset, request: Request) -> list[str]:
        tasks = dataset.tasks(request.indices)
        if self.keys:
            others = [dataset.take(key, request.indices, None)[0] for key in self.keys]
            for place, seed in enumerate(request.seeds(self._seed)):
                texts = [tasks[place], *filter(None, (each[place].strip() for each in others))]
                tasks[place] = texts[generator(seed, _SALT).integers(len(texts))]
        if self._by_episode:
            episodes = dataset.take("episode_index", request.indices, None)[0].tolist()
            tasks = list(map(self._by_episode.get, episodes, tasks))
        return tasks


def _text_columns(directory: Directory) -> list[str]:
    features, entry = directory.source.features, directory.entry
    keys = [key for key in entry.settings.task_alternatives if key in features]
    for key in entry.settings.task_alternatives:
        if key in features and features[key].dtype != "string":
            raise UsageError(
                f"{entry.where}.task_alternatives: {key} is {features[key].dtype} in"
                f" {directory.source.name}, not text."
            )
        if key not in features:
            warn(f"{entry.where}.task_alternatives: {directory.source.name} has no {key}.")
    return keys


def _read_episode_tasks(directory: Directory, name: str) -> dict[int, str]:
    """A Parquet table of `task`, by `episode_index` or else by row."""
    folder = directory.folder
    if not folder.has(name):
        warn(f"{directory.entry.where}.episode_tasks: {folder.path} has no {name}, so tasks stay.")
        return {}
    file = folder.file(name)
    try:
        table = pq.read_table(file.open_for_arrow())
        texts = table["task"].cast(pa.string()).to_pylist()
        index = next(
            (n for n in ("episode_index", "__index_level_0__") if n in table.schema.names), ""
        )
        episodes = table[index].cast(pa.int64()).to_pylist() if index else _row_numbers(table)
    except (pa.ArrowException, KeyError) as error:
        raise DataError(
            f"{file.path} should be a Parquet table of episode_index and task: {error}",
            "bad-metadata",
        ) from error
    return {
        n: text.strip() for n, text in zip(episodes, texts, strict=True) if text and text.strip()
    }


def _row_numbers(table: pa.Table) -> range:
    """pandas stores an evenly spaced index as its bounds alone."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            return range(index["start"], index["stop"], index["step"])
    return range(len(table))
