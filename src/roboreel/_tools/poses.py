"""Relative poses and 6D rotations, written as new MCAP files that join their source."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from roboreel._formats.mcap.float_arrays import Series, is_float_array, write_float_arrays
from roboreel._formats.mcap.recording import Recording
from roboreel._formats.mcap.roots import list_episodes
from roboreel._formats.opening import folders_of
from roboreel._model.arrays import Array
from roboreel._model.errors import DataError, UsageError, require_choice
from roboreel._model.progress import Progress
from roboreel._storage.durable import replacing, writing
from roboreel.transforms import convert_rotation, relative_pose

TARGETS = ("rela", "rotation_6d")
_ENDINGS = ("position", "orientation", "rotation_6d", "_rela")
_WIDTHS = {"orientation": 4, "rotation_6d": 6}


def derive_poses(
    path: str,
    keys: Sequence[str],
    targets: Collection[str],
    out_dir: str | None,
    progress: Progress,
    *,
    overwrite: bool = False,
) -> tuple[Path, list[str]]:
    """Returns the folder that was written, and the names of the new topics."""
    for target in targets:
        require_choice("each of --targets", target, TARGETS)
    (root,) = folders_of(path)
    source = Path(root.path)
    out = (
        Path(out_dir).expanduser()
        if out_dir
        else source.with_name(f"{source.name.partition('.mcap')[0]}_processed")
    )
    if out.resolve().is_relative_to(source.resolve()):
        raise UsageError(
            f"{out} is inside {source}, which is never changed. Give another --out_dir."
        )
    outputs = {
        out / f"{episode.parts[0].name}.mcap": Recording(episode.parts)
        for episode in list_episodes([root])
    }
    for file, recording in outputs.items():
        if file.exists() and (not overwrite or file.samefile(recording.files[0])):
            raise UsageError(
                f"{file} exists. Pass --overwrite to replace derived files, or give another"
                " --out_dir."
            )
    topics: dict[str, None] = {}
    for done, (file, recording) in enumerate(outputs.items(), 1):
        series = {
            name: each
            for key in _expanded(recording, keys)
            for name, each in _derive(recording, key, targets)
        }
        series = {name: each for name, each in series.items() if name not in recording.topics}
        if not series:
            raise UsageError(
                f"{recording.files[0]} has nothing to derive {list(targets)} from. Name its poses"
                " with --keys."
            )
        with writing(file), replacing(file) as staged:
            write_float_arrays(staged, series, recording)
        topics |= dict.fromkeys(series)
        progress(done, len(outputs))
    return out, list(topics)


def _expanded(recording: Recording, keys: Sequence[str]) -> Iterator[str]:
    """Selectors of positions and orientations. A whole pose stands for both of its own."""
    everything = [
        name
        for name, topic in recording.topics.items()
        if topic.count
        and ("Pose" in topic.type or "Odometry" in topic.type or is_float_array(topic))
    ]
    for key in keys or everything:
        if key == "log_stamps":
            continue
        stream, path = recording.resolve(key)
        if is_float_array(topic := recording.topic(stream)):
            yield from [key] if keys or key.endswith(_ENDINGS) else []
            continue
        value = topic.decode(topic.first())
        for step in path:
            value = value.get(step) if isinstance(value, dict) and isinstance(step, str) else None
        while isinstance(value, dict) and "pose" in value:
            key, value = f"{key}.pose", value["pose"]
        if isinstance(value, dict) and value.keys() >= {"position", "orientation"}:
            yield from (f"{key}.position", f"{key}.orientation")
        elif keys:
            yield key


def _derive(
    recording: Recording, key: str, targets: Collection[str]
) -> Iterator[tuple[str, Series]]:
    stream, path = recording.resolve(key)
    name = "/".join([stream, *map(str, path)])
    is_relative = name.endswith("_rela")
    kind = next((kind for kind in _WIDTHS if name.removesuffix("_rela").endswith(kind)), "position")
    published, values = _read(recording, key, kind)
    series = Series(np.sort(recording.topics[stream].log_times), published, values)
    six = name.removesuffix("_rela").removesuffix(kind) + "rotation_6d"
    if kind == "orientation" and "rotation_6d" in targets:
        yield six + "_rela" * is_relative, series._replace(values=_six(values))
    if "rela" not in targets or is_relative:
        return
    # An action is measured from where the robot was, if that is recorded.
    observed = key.lstrip("/").removeprefix("action")
    has_observed = (
        observed != key.lstrip("/") and {observed, observed[1:]} & recording.topics.keys()
    )
    first = (_read(recording, observed, kind)[1] if has_observed else values)[:1]
    if kind == "position":
        yield f"{name}_rela", series._replace(values=values - first)
        return
    turned = relative_pose(
        *(np.pad(each, [(0, 0), (3, 0)]) for each in (values, first)), frame="world"
    )[:, 3:]
    if kind == "orientation":
        yield f"{name}_rela", series._replace(values=turned)
    if kind == "rotation_6d" or "rotation_6d" in targets:
        yield f"{six}_rela", series._replace(values=_six(turned))


def _read(recording: Recording, key: str, kind: str) -> tuple[Array, Array]:
    """Publish times and values by log time. Rotations come as quaternions."""
    topic = recording.topics[recording.resolve(key)[0]]
    values = recording.column(key).values.astype(np.float64)
    where = f"{recording.parts[0].path}, {key}"
    if values.shape[1] != _WIDTHS.get(kind, values.shape[1]):
        raise DataError(
            f"{where}: a {kind} has {_WIDTHS[kind]} values, but this has {values.shape[1]}.",
            "width",
        )
    if kind != "position":
        lengths = np.linalg.norm(
            values if kind == "orientation" else np.cross(values[:, :3], values[:, 3:]), axis=1
        )
        if (bad := np.flatnonzero(~(lengths > 1e-8))).size:
            raise DataError(
                f"{where}: step {bad[0]} is {values[bad[0]].tolist()}, which is no rotation (a zero"
                " quaternion).",
                "zero-rotation",
            )
    if kind == "rotation_6d":
        values = convert_rotation(values, "rotation_6d", "quaternion", layout_6d="columns")
    return topic.publish_times[np.argsort(topic.log_times, kind="stable")], values


def _six(quaternions: Array) -> Array:
    return convert_rotation(quaternions, "quaternion", "rotation_6d", layout_6d="columns")
