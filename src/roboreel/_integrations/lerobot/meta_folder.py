"""The small v3.0 meta/ folder through which LeRobot's trainer sees any source.

It names our storage format and holds the recipe. Checkpoints refer to it, so it is kept with the
user's data rather than in the cache.
"""

from __future__ import annotations

import dataclasses
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq

from roboreel._core.arrays import Ints, starts_of
from roboreel._core.feature import Feature, flat_names
from roboreel._core.progress import Progress
from roboreel._formats.lerobot.features import depth_flags
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._formats.lerobot.paths import fill
from roboreel._formats.lerobot.tasks import TASKS_PARQUET
from roboreel._formats.lerobot.writing.arrow import tasks_table
from roboreel._formats.lerobot.writing.layout import V3_EPISODES, Layout
from roboreel._formats.lerobot.writing.listing import STATS_PATH, json_bytes, stats_as_lists
from roboreel._integrations.lerobot.recipe import RECIPE_PATH, Recipe
from roboreel._sampling.dataset import Dataset
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._statistics.summary import Statistics
from roboreel._storage.cache_home import digest
from roboreel._storage.durable import writing
from roboreel._tools.relative_actions import RelativeActions

STORAGE_FORMAT = "roboreel"

_DESCRIBED = re.compile(r"meta/(episodes.*|tasks\..*|(info|stats|roboreel)\.json)")


def write_meta_folder(
    recipe: Recipe,
    source: Source,
    measured_cameras: Sequence[str],
    relative: RelativeActions | None,
    progress: Progress,
    listed: Source | None = None,
) -> Path:
    """`listed` has the episodes that get rows, if they are more than those of `source`."""
    cameras = Dataset(source, source.camera_keys, **recipe.dataset_options())
    found = statistics(source, progress=progress) | statistics(cameras, keys=measured_cameras)
    features = {key: cameras.features.get(key, feature) for key, feature in source.features.items()}
    if relative is not None:
        found[relative.action] = relative.measure(source, progress)
        # LeRobot looks for the joints that stay absolute in a flat list of names.
        action = features[relative.action]
        features[relative.action] = dataclasses.replace(
            action, names=flat_names(action.names) or None
        )
    tasks = [
        source.tasks.get(index, f"(no task {index})")
        for index in range(max(source.tasks, default=-1) + 1)
    ]
    episodes = episode_columns(source if listed is None else listed)
    return store(recipe, source.fps, features, found, episodes, tasks, _side_files(recipe, source))


def _side_files(recipe: Recipe, source: Source) -> dict[str, bytes]:
    """What policies read beside the frames: further files of meta/, and scores by row."""
    folder = source.origin(0)[0].extras().folder
    if folder is None or len(recipe.paths) > 1:
        return {}
    places = ["meta"] if recipe.loading.edits else ["meta", "scores"]
    paths = [path for place in places if folder.has(place) for path in folder.walk(place)]
    files = {path: folder.file(path) for path in paths if not _DESCRIBED.fullmatch(path)}
    return {path: file.read(0, file.size) for path, file in files.items()}


def store(
    recipe: Recipe,
    fps: float,
    features: Mapping[str, Feature],
    found: dict[str, Statistics],
    episodes: dict[str, list[Any]],
    tasks: list[str],
    side_files: dict[str, bytes],
) -> Path:
    declared = {key: _declared(feature) for key, feature in features.items()}
    layout = Layout("v3.0", fps, declared, {"storage_format": STORAGE_FORMAT})
    lengths = episodes["length"]
    documents = side_files | {
        INFO_PATH: json_bytes(layout.info(len(lengths), sum(lengths), len(tasks)), 4),
        STATS_PATH: json_bytes(stats_as_lists(found)),
        RECIPE_PATH: recipe.model_dump_json(indent=4).encode(),
    }
    folder = (
        platformdirs.user_data_path("roboreel") / "lerobot" / digest(documents, episodes, tasks)
    )
    with writing(folder, "Point XDG_DATA_HOME at a folder that you can write to."):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch) / "next"
            table_path = staged / fill(V3_EPISODES, chunk_index=0, file_index=0)
            table_path.parent.mkdir(parents=True)
            pq.write_table(pa.table(episodes), table_path)
            pq.write_table(tasks_table(tasks), staged / TASKS_PARQUET)
            for path, content in documents.items():
                (staged / path).parent.mkdir(parents=True, exist_ok=True)
                (staged / path).write_bytes(content)
            try:
                staged.rename(folder)
            except OSError:
                if not (folder / RECIPE_PATH).exists():  # Else another run or rank made the same.
                    raise
    return folder


def episode_columns(source: Source) -> dict[str, list[Any]]:
    """LeRobot looks episode k up in row k, so those that are not in `source` get empty rows."""
    lengths = np.zeros(source.episode_indices.max(initial=-1) + 1, np.int64)
    lengths[source.episode_indices] = source.lengths
    tasks = [list[str]() for _ in lengths]
    for part in source.read_groups(range(len(source.episodes))):
        own = np.split(
            source.read(part, ["task_index"])["task_index"],
            starts_of(source.lengths[list(part)])[1:-1],
        )
        for episode, indices in zip(source.episode_indices[list(part)], own, strict=True):
            tasks[episode] = [source.tasks[index] for index in dict.fromkeys(indices.tolist())]
    return _columns(tasks, lengths)


def episodes_end_to_end(sources: Sequence[Source]) -> dict[str, list[Any]]:
    """The rows of several sources' episodes, numbered anew."""
    tables = [(episode_columns(each), each.episode_indices.tolist()) for each in sources]
    lengths, tasks = (
        [table[name][row] for table, rows in tables for row in rows] for name in ("length", "tasks")
    )
    return _columns(tasks, np.array(lengths))


def _columns(tasks: list[list[str]], lengths: Ints) -> dict[str, list[Any]]:
    starts = starts_of(lengths).tolist()
    return {
        "episode_index": list(range(len(lengths))),
        "tasks": tasks,
        "length": lengths.tolist(),
        "dataset_from_index": starts[:-1],
        "dataset_to_index": starts[1:],
    }


def _declared(feature: Feature) -> Feature:
    if not feature.is_camera:
        return feature
    axes = ["height", "width", "channels"]  # LeRobot finds the channels by their name.
    return dataclasses.replace(feature, names=axes, info=depth_flags(feature))
