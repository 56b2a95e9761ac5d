"""`roboreel.convert`."""

from __future__ import annotations

from pathlib import Path

from roboreel._core.arguments import require_utf8, require_whole
from roboreel._core.errors import UsageError
from roboreel._core.progress import Progress, no_progress, require_progress
from roboreel._formats.spec import SourceSpec
from roboreel._media.resize import ResizeMode, Size, parse_image_size
from roboreel._source.source import Source
from roboreel._storage.files import PathLike
from roboreel._storage.folders import Folder
from roboreel._tools.convert.options import Conversion, with_frames
from roboreel._tools.convert.run import write_outputs


def convert(
    source: Source | PathLike,
    destination: PathLike,
    *,
    version: str = "v3.0",
    codec: str | None = None,
    crf: int | None = None,
    keyframe_interval: int | None = None,
    image_size: Size | None = None,
    resize: ResizeMode = "stretch",
    progress: Progress | None = no_progress,
) -> Source:
    """Write a source or a view as a new LeRobot dataset, and return that, opened.

    Video is copied wherever an episode's frames can be cut out at a keyframe. After an
    interruption, the same call goes on from there.

    Args:
        source: A source, a view, or the path of a dataset that needs no options.
        destination: A new or empty folder.
        version: "v3.0" or "v2.1".
        codec: "av1", "h264" or "hevc". This or any of the next three encodes every camera again.
        crf: The quality; lower is better.
        keyframe_interval: The frames to a keyframe.
        image_size: (height, width), or the side of a square.
        resize: How frames get to `image_size`: "stretch", "pad", "pad_top_left" or "crop".
        progress: Called with the frames done and their total.

    Raises:
        DataError: An episode cannot be read.
        WriteError: The files cannot be stored, as when the disk is full.

    Examples:
        >>> first = roboreel.open("demo/lerobot", episodes=[0]).select(["action"])
        >>> roboreel.convert(first.resample(10), "slower").num_frames
        30
    """
    root, progress = Path(Folder.at(destination).path), require_progress(progress)
    require_utf8(str(root))
    for option, value, least in ("crf", crf, 0), ("keyframe_interval", keyframe_interval, 1):
        if value is not None:
            require_whole(option, value, least)
    conversion = Conversion(
        "",
        version,
        codec=codec,
        crf=crf,
        keyframe_interval=keyframe_interval,
        image_size=None if image_size is None else parse_image_size(image_size),
        resize=resize,
    )
    if not isinstance(source, Source):
        source = SourceSpec(source, keep_units=True).open()
    if not (source := with_frames(source)).episodes:
        raise UsageError(f"{source.name} has no episode to convert.")
    write_outputs({root: source}, conversion, progress)
    return SourceSpec(root).open()
