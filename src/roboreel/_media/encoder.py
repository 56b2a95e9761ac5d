"""Images to an MP4 file as they come, on a thread of their own."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from roboreel._core.arguments import require_choice, require_whole
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._media.depth import DepthCoding
from roboreel._media.pyav import ONE_THREAD

ENCODERS = {"av1": "libsvtav1", "h264": "libx264", "hevc": "libx265"}
_QUEUED_FRAMES = 8
_X265_DELAY = 2
_BT601 = 6
_TO_BT601: dict[str, Any] = {"dst_colorspace": "ITU601", "dst_color_range": "MPEG", **ONE_THREAD}


@dataclass(frozen=True)
class Encoding:
    """The defaults are LeRobot's. With `depth` the video is lossless 12-bit HEVC."""

    codec: str = "av1"
    crf: int = 30
    keyframe_interval: int = 2
    depth: DepthCoding | None = None

    def __post_init__(self) -> None:
        require_choice("codec", self.codec, ENCODERS)
        require_whole("crf", self.crf, 0)
        require_whole("keyframe_interval", self.keyframe_interval, 1)

    @property
    def pixel_format(self) -> str:
        return "gray12le" if self.depth else "yuv420p"

    def options(self) -> dict[str, str]:
        options = {"g": str(self.keyframe_interval), "crf": str(self.crf)}
        if self.codec == "av1":
            options["preset"] = "12"
        if self.codec == "hevc":
            options["x265-params"] = "log-level=error:open-gop=0" + (
                ":lossless=1" if self.depth else ""
            )
        return options


def frame_rate(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(1001)


class Encoder:
    """`add` returns at once unless the encoder has fallen behind. Its errors surface there."""

    def __init__(self, path: Path, encoding: Encoding, fps: float, height: int, width: int) -> None:
        os.environ.setdefault("SVT_LOG", "1")  # Errors only; else it prints a page for each video.
        self._encoding = encoding
        self._container = av.open(str(path), "w", format="mp4")
        added = self._container.add_stream(
            ENCODERS[encoding.codec], frame_rate(fps), encoding.options()
        )
        self._stream = cast(av.VideoStream, added)
        context = self._stream.codec_context
        context.height, context.width, context.pix_fmt = height, width, encoding.pixel_format
        if not encoding.depth:
            context.colorspace, context.color_range = _BT601, ColorRange.MPEG
        try:
            context.open()
        except av.FFmpegError as error:
            self._container.close()
            raise UsageError(
                f"{encoding.codec} cannot encode images of {height}x{width} at {fps:g} fps with "
                f"crf {encoding.crf} ({error.strerror}). Use even sides, another codec, or "
                'dtype "image".'
            ) from error
        self._queue: queue.Queue[Array | None] = queue.Queue(_QUEUED_FRAMES)
        self._failure: Exception | None = None
        self._has_ended, self._packets = False, 0
        self._thread = threading.Thread(target=self._work, name="roboreel-encoder", daemon=True)
        self._thread.start()

    def add(self, image: Array) -> None:
        """RGB or depth in metres, [height, width, channels]. It must not change afterwards."""
        if self._failure is not None:
            raise self._failure
        self._queue.put(image)

    def end(self) -> None:
        """Say that no more images come, without waiting."""
        if not self._has_ended:
            self._has_ended = True
            self._queue.put(None)

    def finish(self) -> None:
        self.end()
        self._thread.join()
        if self._failure is not None:
            raise self._failure

    def abandon(self) -> None:
        self.end()
        self._thread.join()

    def _work(self) -> None:
        images = self._images()
        try:
            with self._container:
                reformatter = VideoReformatter()
                for number, image in enumerate(images):
                    frame = self._frame(image, reformatter)
                    frame.pts = number
                    self._write(frame)
                self._write(None)
        except Exception as error:  # Raised again in the caller's thread.
            self._failure = error
            for _ in images:
                pass

    def _write(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # x265 leaves dts unset in a video of a frame or two.
            if self._encoding.codec == "hevc":
                packet.dts = self._packets - _X265_DELAY
            self._packets += 1
            self._container.mux(packet)

    def _images(self) -> Iterator[Array]:
        while (image := self._queue.get()) is not None:
            yield image

    def _frame(self, image: Array, reformatter: VideoReformatter) -> av.VideoFrame:
        if (depth := self._encoding.depth) is None:
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            return reformatter.reformat(frame, format="yuv420p", **_TO_BT601)
        codes = depth.encode(image[..., 0])
        frame = av.VideoFrame(codes.shape[1], codes.shape[0], "gray12le")
        plane = frame.planes[0]
        np.frombuffer(memoryview(plane), "<u2").reshape(plane.height, -1)[:, : plane.width] = codes
        return frame
