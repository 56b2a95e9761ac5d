"""An episode in Rerun: its aligned cameras, curves and task."""

from __future__ import annotations

import math
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, flat_names
from roboreel._core.optional import import_optional
from roboreel._core.progress import Progress
from roboreel._source.camera import Camera
from roboreel._source.source import Episode
from roboreel._storage.durable import replacing, writing

_MOST_CURVES = 128


def view_episode(episode: Episode, path: Path | None, progress: Progress) -> None:
    """Open the viewer; or, with `path`, save an .rrd file."""
    rr = import_optional("rerun", "Viewing", "rerun-sdk")
    rr.set_strict_mode(True)  # Else what it cannot take is left out with a warning.
    recording = rr.RecordingStream("roboreel")
    if path is not None:
        with writing(path), replacing(path) as staged:
            recording.save(staged)
            _log(rr, recording, episode, progress)
        return
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise UsageError(
            "There is no display for the viewer. Pass --save episode.rrd, and open that elsewhere."
        )
    recording.spawn()
    _log(rr, recording, episode, progress)


def _log(rr: Any, recording: Any, episode: Episode, progress: Progress) -> None:
    source = episode.source
    seconds = episode["timestamp"].astype(float)
    tasks = episode["task"]
    times = [
        rr.TimeColumn("step", sequence=np.arange(len(seconds))),
        rr.TimeColumn("time", duration=np.nan_to_num(seconds)),
    ]
    for key, feature in source.features.items():
        if (
            feature.is_numeric
            and key not in STANDARD_FEATURES
            and 0 < (width := math.prod(feature.shape)) <= _MOST_CURVES
        ):
            names = flat_names(feature.names)
            recording.log(
                [key],
                rr.SeriesLines(
                    names=names if len(names) == width else list(map(str, range(width)))
                ),
                static=True,
            )
            recording.send_columns(
                rr.new_entity_path([key]),
                times,
                rr.Scalars.columns(scalars=episode[key].reshape(-1, width).astype(float)),
            )
    cameras = [Camera(source, key, like=episode.position) for key in source.camera_keys]
    for step, time in enumerate(np.nan_to_num(seconds).tolist()):
        recording.set_time("step", sequence=step)
        recording.set_time("time", duration=time)
        if step == 0 or tasks[step] != tasks[step - 1]:
            recording.log("task", rr.TextDocument(tasks[step], media_type="text/plain"))
        for camera in cameras:
            recording.log([camera.key], _image(rr, camera, episode.position, step))
        progress(step + 1, len(seconds))
    recording.disconnect()


def _image(rr: Any, camera: Camera, position: int, step: int) -> Any:
    (image,) = camera.read([position], [step])
    if camera.format.is_colour:
        return rr.EncodedImage(
            contents=simplejpeg.encode_jpeg(np.ascontiguousarray(image.transpose(1, 2, 0)), 95),
            media_type="image/jpeg",
        )
    unit = camera.source.features[camera.key].unit
    return rr.DepthImage(image[0], meter=1000 if unit == "mm" else 1) if unit else rr.Tensor(image)
