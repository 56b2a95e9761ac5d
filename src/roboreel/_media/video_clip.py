"""A video as a `Clip`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._media.container import VideoFile
from roboreel._media.decoder import Decoder, Video
from roboreel._media.depth import DepthCoding
from roboreel._model.clip import Clip, Picture, PictureFormat, Workspace
from roboreel._model.errors import DataError

_DECODERS_KEPT = 4


class VideoClip(Clip):
    """With `depth`, frames hold codes, and come out as distances in `unit`."""

    def __init__(
        self,
        video: Video,
        *,
        dataset: str,
        name: str,
        version: str,
        depth: DepthCoding | None = None,
        unit: str = "mm",
    ) -> None:
        self.video, self.depth, self._unit = video, depth, unit
        self.dataset, self.version = dataset, version
        self.name = f"{name}:{depth}:{unit}" if depth else name

    def picture_format(self) -> PictureFormat:
        codec = self.video.index.codec
        if self.depth:
            return PictureFormat(codec.height, codec.width, 1, "float32")
        return PictureFormat(codec.height, codec.width)

    def group(self, frame: int) -> range:
        index = self.video.index
        number = index.group_number(frame)
        return range(*index.group_starts[number : number + 2].tolist())

    def prefetch(self, group: range) -> None:
        if isinstance(self.video, VideoFile):
            index = self.video.index
            first, last = index.packet_of[group.start], index.packet_of[group.stop - 1]
            start = int(index.offsets[first])
            self.video.file.prefetch(
                self.video.offset + start, int(index.offsets[last] + index.sizes[last]) - start
            )

    def cost(self) -> float:
        sizes = np.diff(self.video.index.group_starts)
        return float((sizes * (sizes + 1) / 2).sum() / max(1, sizes.sum()))

    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Picture]]:
        index = self.video.index
        if (decoder := workspace.get(index.codec)) is None:
            if len(workspace) >= _DECODERS_KEPT:
                del workspace[next(iter(workspace))]
            try:
                decoder = workspace[index.codec] = Decoder(index.codec)
            except DataError as error:
                raise error.at(self.video.label) from error
        for _, group in itertools.groupby(frames, index.group_number):
            for frame, picture in decoder.decode(self.video, list(group)):
                yield frame, self.depth.decode(picture, self._unit) if self.depth else picture
