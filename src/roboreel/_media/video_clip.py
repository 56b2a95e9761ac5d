"""A video as a `Clip`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.clip import Clip, Frame, FrameSpec, Workspace
from roboreel._core.errors import DataError
from roboreel._media.container import VideoFile
from roboreel._media.decoder import Decoder, Video
from roboreel._media.depth import DepthCoding
from roboreel._media.packets import PacketIndex
from roboreel._media.resize import as_array, swap_red_and_blue
from roboreel._storage.files import File

_DECODERS_KEPT = 4


class VideoClip(Clip):
    """The frames of a video, upright. For a whole file, use `VideoClip.of`.

    Args:
        video: Its packets and their index.
        dataset: The `DatasetInfo.name` of the dataset that it belongs to.
        name: Tells this clip from every other on the machine, and outlasts changes to its file.
        version: Changes whenever the images may have, as `File.version` does.
        depth: How the frames hold distances as codes, if they do.
        unit: The unit that those distances come out in, "mm" or "m".
        is_bgr: Whether the video was encoded with red and blue in each other's place.
    """

    def __init__(
        self,
        video: Video,
        *,
        dataset: str,
        name: str,
        version: str,
        depth: DepthCoding | None = None,
        unit: str = "mm",
        is_bgr: bool = False,
    ) -> None:
        self.video, self.depth, self._unit = video, depth, unit
        self.is_bgr = is_bgr
        self.dataset, self.version = dataset, version
        self.name = f"{name}:{depth}:{unit}" if depth else name + ":bgr" * is_bgr

    @staticmethod
    def of(file: File, dataset: str) -> VideoClip:
        """A whole video file.

        Args:
            file: Such as an MP4.
            dataset: The `DatasetInfo.name` of the dataset that it belongs to.
        """
        return VideoClip(
            VideoFile.whole(file), dataset=dataset, name=file.path, version=file.version
        )

    def seconds(self) -> Array:
        """When each frame is shown."""
        return self.video.index.seconds

    def keyframes(self) -> Ints:
        return self.video.index.group_starts[:-1]

    def frame_spec(self) -> FrameSpec:
        """The size and type of its frames, as they come out."""
        size = self.video.index.codec.upright_size
        return FrameSpec(*size, 1, "float32") if self.depth else FrameSpec(*size)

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

    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        index = self.video.index
        kind = index.codec, index.reorder_depth
        if (decoder := workspace.get(kind)) is None:
            if len(workspace) >= _DECODERS_KEPT:
                del workspace[next(iter(workspace))]
            try:
                decoder = workspace[kind] = Decoder(*kind)
            except DataError as error:
                raise error.at(self.video.label) from error
        is_plain = not (self.depth or self.is_bgr or index.codec.turns)
        for run in _runs(frames, index):
            for frame, image in decoder.decode(self.video, run):
                yield frame, image if is_plain else self._corrected(image, index.codec.turns)

    def _corrected(self, image: Frame, turns: int) -> Frame:
        pixels = self.depth.decode(image, self._unit) if self.depth else as_array(image)
        return np.rot90(swap_red_and_blue(pixels) if self.is_bgr else pixels, turns)


def _runs(frames: Sequence[int], index: PacketIndex) -> Iterator[Sequence[int]]:
    """`frames`, cut where starting anew at a keyframe saves decoding, or is needed."""
    start = 0
    for place in range(1, len(frames)):
        last, frame = frames[place - 1], frames[place]
        if frame in index.resumptions or (
            frame > last + 1 and index.group_number(frame) != index.group_number(last)
        ):
            yield frames[start:place]
            start = place
    if frames:
        yield frames[start:]
