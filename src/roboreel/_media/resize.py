"""Scaling and colour conversion in one pass of swscale."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from roboreel._core import limits
from roboreel._core.arguments import require_choice, require_whole
from roboreel._core.arrays import Array
from roboreel._core.clip import Frame
from roboreel._core.errors import UsageError
from roboreel._media.draft import Jpeg, reduced
from roboreel._media.pyav import ONE_THREAD

ResizeMode = Literal["stretch", "pad", "crop", "pad_top_left"]
Interpolation = Literal["bilinear", "area", "lanczos", "draft"]
Size = int | Sequence[int]
RESIZE_MODES = ("stretch", "pad", "crop", "pad_top_left")

PIXEL_VERSION = (3, av.library_versions["libswscale"], av.library_versions["libavcodec"])
"""Whatever could make the same frame come out as other bytes."""

INTERPOLATIONS = ("bilinear", "area", "lanczos", "draft")

_FLAGS: dict[str, Any] = {"bilinear": 0x2002, "area": 0x6020, "lanczos": 0x6200}
"""swscale's flags, with that for full-width chroma. swscale would add it, and then under PyAV 15
take its context for another's and build it anew for every frame. The last two also read
all the chroma of RGB, of which swscale would first average each two columns."""
_ACCURATE_ROUNDING = 0x40000
_SCALERS_KEPT = 16
_BT601 = 5
_MATRICES = {1: 1, 4: 4, 7: 7, 9: 9, 10: 9}
"""A frame's matrix tag to swscale's number for it. Any other is taken as BT.601."""

_local = threading.local()


def resize(
    picture: Array,
    image_size: Size,
    resize: ResizeMode = "stretch",
    *,
    interpolation: Interpolation = "bilinear",
) -> Array:
    """Resize a live image as `Dataset` resizes recorded ones.

    Args:
        picture: uint8 RGB, or depth. [H,W], [H,W,C] and [C,H,W] each keep their layout.
        image_size: (height, width), or the side of a square.
        resize: "stretch", "pad" (a centred letterbox), "pad_top_left" or "crop" (the centre).
        interpolation: "bilinear", "area", "lanczos" or "draft", as the dataset has it. Depth always
            takes the nearest pixel.

    Examples:
        >>> roboreel.resize(np.zeros((480, 640, 3), np.uint8), 224, "pad").shape
        (224, 224, 3)
    """
    require_choice("resize", resize, RESIZE_MODES)
    require_choice("interpolation", interpolation, INTERPOLATIONS)
    size, picture = parse_image_size(image_size), np.asarray(picture)
    channels_first = picture.ndim == 3 and picture.shape[2] not in (1, 3)
    stack = picture.transpose(1, 2, 0) if channels_first else np.atleast_3d(picture)
    is_rgb = stack.shape[2:] == (3,) and stack.dtype == np.uint8
    if picture.ndim not in (2, 3) or not picture.size or not (is_rgb or stack.shape[2] == 1):
        raise UsageError(
            "resize takes one uint8 RGB image or one channel of depth, "
            f"not {picture.dtype} {list(picture.shape)}."
        )
    out = np.empty((stack.shape[2], *size), stack.dtype)
    fit(stack, out, resize, interpolation)
    if picture.ndim == 2:
        return np.asarray(out[0])
    return out if channels_first else np.ascontiguousarray(out.transpose(1, 2, 0))


def parse_image_size(size: Any) -> tuple[int, int]:
    if isinstance(size, int | np.integer):
        size = size, size
    if isinstance(size, str) or not hasattr(size, "__len__") or len(size) != 2:
        raise UsageError(f"image_size must be (height, width) or one side, not {size!r}.")
    height, width = (require_whole("each side of image_size", side, 1) for side in size)
    if height * width > limits.IMAGE_PIXELS:
        raise UsageError(f"image_size {size} is over the limit of {limits.IMAGE_PIXELS:,} pixels.")
    return height, width


def typed_image_size(size: Any) -> tuple[int, int] | None:
    """As it is written in a command or a YAML file, where it may be "224x224" or "full"."""
    if size is None or size == "full":
        return None
    if not isinstance(size, str):
        return parse_image_size(size)
    if (match := re.fullmatch(r"\s*([0-9]{1,6})\s*(?:[x,]\s*([0-9]{1,6})\s*)?", size)) is None:
        raise UsageError(
            f'An image size is HEIGHTxWIDTH, such as 224x224, or "full"; not {size!r}.'
        )
    return parse_image_size((int(match[1]), int(match[2] or match[1])))


def size_of(image: Frame) -> tuple[int, int]:
    if isinstance(image, np.ndarray):
        return image.shape[0], image.shape[1]
    return image.height, image.width


def letterbox(
    size: tuple[int, int], outer: tuple[int, int], *, centred: bool
) -> tuple[int, int, int, int]:
    """The top, left, height and width of an image of `size` that is scaled to fit in `outer`."""
    # The same arithmetic as pi0.5 and SmolVLA, so that the borders fall on the same pixels.
    ratio = max(size[1] / outer[1], size[0] / outer[0])
    height, width = (max(1, int(side / ratio)) for side in size)
    sides = 2 if centred else 1
    return (outer[0] - height) // sides, (outer[1] - width) // sides, height, width


def as_array(image: Frame) -> Array:
    """A decoded frame as [height, width, channels].

    Args:
        image: As `Clip.decode` gives it. A PyAV frame becomes RGB, and an array stays as it is.
    """
    if isinstance(image, np.ndarray):
        return image
    out = np.empty((3, *size_of(image)), np.uint8)
    fit(image, out, "stretch")
    return out.transpose(1, 2, 0)


def swap_red_and_blue(image: Frame) -> Array:
    """An image that is not in colour stays as it is."""
    pixels = as_array(image)
    return pixels[..., ::-1] if pixels.shape[2] == 3 else pixels


def fit(
    image: Frame, out: Array, mode: ResizeMode, interpolation: Interpolation = "bilinear"
) -> None:
    """Fill `out`, [channels, height, width], with the image."""
    (rows, columns), (height, width) = size_of(image), out.shape[1:]
    top = left = 0
    if mode == "stretch" or (rows, columns) == (height, width):
        rows, columns = height, width
    elif mode != "crop":
        y, x, rows, columns = letterbox((rows, columns), (height, width), centred=mode == "pad")
        out[...] = 0
        out = out[:, y : y + rows, x : x + columns]
    else:
        ratio = min(columns / width, rows / height)
        rows, columns = round(rows / ratio), round(columns / ratio)
        top, left = (rows - height) // 2, (columns - width) // 2
    for channel, plane in enumerate(_scale(image, rows, columns, interpolation)):
        out[channel] = plane[top : top + height, left : left + width]


def _scale(image: Frame, height: int, width: int, interpolation: str) -> Iterable[Array]:
    """The image's channels at another size."""
    if interpolation == "draft":
        pixels = image if isinstance(image, Jpeg) else as_array(image)
        is_rgb = isinstance(pixels, Jpeg) or (pixels.dtype == np.uint8 and pixels.shape[2] == 3)
        image, interpolation = reduced(pixels, height, width) if is_rgb else pixels, "bilinear"
    if not isinstance(image, np.ndarray):
        return _to_rgb(image, height, width, interpolation)
    if image.shape[:2] != (height, width):
        if image.dtype == np.uint8 and image.shape[2] == 3:
            return _to_rgb(_as_frame(image), height, width, interpolation)
        # Blending depths would invent surfaces at edges, so these take the nearest pixel.
        rows = (2 * np.arange(height) + 1) * image.shape[0] // (2 * height)
        columns = (2 * np.arange(width) + 1) * image.shape[1] // (2 * width)
        image = image.take(rows, axis=0).take(columns, axis=1)
    return list(image.transpose(2, 0, 1))


def _as_frame(rgb: Array) -> av.VideoFrame:
    if rgb.shape[1] % 2:
        # PyAV 15's swscale takes pixels in pairs, so it reads one past the end of such an image.
        padded = np.empty((len(rgb) + 1, *rgb.shape[1:]), np.uint8)
        padded[:-1], padded[-1] = rgb, rgb[-1, -1]
        rgb = padded[:-1]
    return av.VideoFrame.from_numpy_buffer(np.require(rgb, requirements=["C", "W"]), "rgb24")


def _to_rgb(frame: av.VideoFrame, height: int, width: int, interpolation: str) -> list[Array]:
    kept: dict[Any, Callable[..., av.VideoFrame]] = vars(_local)
    source = frame.format.name, frame.height, frame.width, frame.colorspace, frame.color_range
    if (scale := kept.get((source, height, width, interpolation))) is None:
        if len(kept) >= _SCALERS_KEPT:
            kept.clear()
        # Planar output is swscale's fastest, and the one that interpolates chroma at full width.
        scale = kept[source, height, width, interpolation] = functools.partial(
            VideoReformatter().reformat,
            width=width,
            height=height,
            format="gbrp",
            interpolation=_FLAGS[interpolation] | _exactness(frame, height, width),
            **_colour_options(frame),
            **ONE_THREAD,
        )
    green, blue, red = scale(frame).planes
    return [
        np.ndarray((height, width), np.uint8, memoryview(plane), 0, (plane.line_size, 1))
        for plane in (red, green, blue)
    ]


def suits_shortcut(width: int) -> bool:
    """swscale's shortcut for unscaled YUV leaves the last columns of other widths unwritten."""
    return width % 16 in (0, 10, 12, 14)


def _exactness(frame: av.VideoFrame, height: int, width: int) -> int:
    """Asked to round accurately, swscale takes no shortcut."""
    is_unscaled = (frame.height, frame.width) == (height, width)
    return _ACCURATE_ROUNDING if is_unscaled and not suits_shortcut(width) else 0


def _colour_options(frame: av.VideoFrame) -> dict[str, Any]:
    """The frame's matrix and range, spelt out.

    PyAV 15 applies them only if the output's differ, so RGB is given a matrix that it never uses.
    """
    name = frame.format.name
    if frame.format.is_rgb or name == "pal8":
        return {}
    full_by_default = name.startswith("gray") and frame.color_range == ColorRange.UNSPECIFIED
    is_full = frame.color_range == ColorRange.JPEG or name.startswith("yuvj") or full_by_default
    matrix = _MATRICES.get(frame.colorspace, _BT601)
    return {
        "src_colorspace": matrix,
        "dst_colorspace": 1 if matrix == _BT601 else _BT601,
        "src_color_range": ColorRange.JPEG if is_full else ColorRange.MPEG,
        "dst_color_range": ColorRange.JPEG,
    }
