"""Which arrays are cameras, and the clip of each."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import NamedTuple

import numpy as np

from roboreel._formats.arrays.adjustments import Orientation
from roboreel._formats.arrays.pixels import Pixels
from roboreel._formats.arrays.tree import Array, Stored
from roboreel.formats import (
    ArrayClip,
    Clip,
    DataError,
    EncodedClip,
    Feature,
    decode_image,
    limits,
)

_ENCODED = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*")
_CAMERA_NAME = re.compile(r"im(a?g)|rgb|colou?r|cam", re.IGNORECASE)
_OTHER_NAME = re.compile(r"point|xyz|pcd|cloud|normal|flow|seg|mask", re.IGNORECASE)
_SMALLEST_SIDE = 8


class Wishes(NamedTuple):
    """What the layout and the options say about one camera."""

    raw: Orientation
    encoded: Orientation
    raw_size: tuple[int, int] | None = None
    stored_unit: str | None = None
    unit: str | None = None


class Camera(NamedTuple):
    clip: Clip
    feature: Feature
    orientation: Orientation


def is_camera(path: str, array: Stored) -> bool:
    """Judged by its type and name, and where those do not tell, by its values."""
    if not array.shape or not len(array):
        return False
    if _holds_bytes(array):
        return is_encoded(array)
    if (shape := _image_shape(array)) is None or array.dtype.kind not in "uif":
        return False
    is_large = min(shape[:2]) >= _SMALLEST_SIDE
    if _is_depth(path, shape):
        return is_large
    if array.dtype == np.uint8 and shape[2] == 3:
        return is_large or bool(_CAMERA_NAME.search(path))
    if not is_large or _OTHER_NAME.search(path):
        return False
    if shape[2] == 3:
        return bool(_CAMERA_NAME.search(path)) or _white(array) is not None
    return array.dtype == np.uint8 and bool(_CAMERA_NAME.search(path))


def is_encoded(array: Stored) -> bool:
    """Whether rows are JPEG, PNG or TIFF. One damaged row does not make a camera something else."""
    if not _holds_bytes(array):
        return False
    rows = array.for_camera()
    return any(_bytes_of(rows, row).startswith(_ENCODED) for row in _samples(array))


def camera_of(path: str, array: Stored, wishes: Wishes, dataset: str) -> Camera:
    array = array.for_camera()
    if is_encoded(array):
        return _encoded_camera(array, wishes, dataset)
    if wishes.raw_size and _holds_bytes(array):
        shape, pixels = (*wishes.raw_size, 3), Pixels(wishes.raw, wishes.raw_size)
    elif (found := _image_shape(array)) is None or array.dtype.kind not in "uif":
        advice = " If its rows are bare RGB bytes, give raw_size." if _holds_bytes(array) else ""
        raise DataError(
            f"{array.name} should hold images, JPEGs or PNGs, but is {array.dtype}"
            f" {list(array.shape)}.{advice}",
            "not-a-picture",
        )
    else:
        shape, pixels = found, Pixels(wishes.raw, is_planar=_is_planar(array))
        if _is_depth(path, shape) or (shape[2] == 1 and array.dtype == np.uint16):
            pixels = pixels._replace(units=_units(array.dtype.kind, wishes))
        elif array.dtype != np.uint8:
            pixels = pixels._replace(white=_white(array) or 255)
    limits.enforce(f"The pixel count of {array.name}", shape[0] * shape[1], limits.IMAGE_PIXELS)
    name = f"{array.name} {tuple(pixels)}"
    clip = ArrayClip(
        array,
        dataset=dataset,
        name=name,
        version=array.version,
        chunk=array.chunk,
        correct=pixels.apply,
    )
    return Camera(clip, _feature(shape, pixels), wishes.raw)


def _encoded_camera(array: Stored, wishes: Wishes, dataset: str) -> Camera:
    image = _first_image(array)
    units = _units(image.dtype.kind, wishes) if image.dtype != np.uint8 else None
    pixels = Pixels(wishes.encoded._replace(channel_order="rgb"), units=units)
    is_plain = pixels == Pixels(Orientation())
    clip = EncodedClip(
        functools.partial(_bytes_of, array),
        dataset=dataset,
        name=array.name if is_plain else f"{array.name} {tuple(pixels)}",
        version=array.version,
        correct=None if is_plain else pixels.apply,
        is_bgr=wishes.encoded.channel_order == "bgr",
    )
    return Camera(clip, _feature(image.shape, pixels), wishes.encoded)


def _first_image(array: Stored) -> Array:
    for row in _samples(array)[:-1]:
        with contextlib.suppress(DataError):  # It recurs for whoever asks for that frame.
            return decode_image(_bytes_of(array, row))
    try:
        return decode_image(_bytes_of(array, len(array) - 1))
    except DataError as error:
        raise error.at(array.name) from error


def _feature(shape: tuple[int, ...], pixels: Pixels) -> Feature:
    size, unit = pixels.orientation.size(*shape[:2]), pixels.units[1] if pixels.units else None
    return Feature("image", (*size, 1 if unit else 3), ["height", "width", "channels"], unit)


def _units(kind: str, wishes: Wishes) -> tuple[str, str]:
    stored = wishes.stored_unit or ("m" if kind == "f" else "mm")
    return stored, wishes.unit or stored


def _holds_bytes(array: Stored) -> bool:
    if len(array.shape) == 2:
        return bool(array.dtype == np.uint8 and array.shape[1] > 64)
    return len(array.shape) == 1 and array.dtype.kind in "SVO" and not array.dtype.names


def _bytes_of(array: Stored, row: int) -> bytes:
    rows = array.read(row, row + 1)
    if rows.dtype.kind != "O":
        return rows.tobytes()
    return rows[0].encode() if isinstance(rows[0], str) else np.asarray(rows[0]).tobytes()


def _is_planar(array: Stored) -> bool:
    return len(array.shape) == 4 and array.shape[1] in (1, 3) and array.shape[3] not in (1, 3, 4)


def _image_shape(array: Stored) -> tuple[int, int, int] | None:
    if len(array.shape) not in (3, 4):
        return None
    sides = array.shape[1:]
    height, width, channels = (*sides[1:], sides[0]) if _is_planar(array) else (*sides, 1)[:3]
    return (height, width, channels) if channels in (1, 3, 4) and height * width else None


def _is_depth(path: str, shape: tuple[int, ...]) -> bool:
    return "depth" in path.lower() and shape[2] == 1


def _samples(array: Stored) -> list[int]:
    return sorted({0, len(array) // 2, len(array) - 1}) if len(array) else []


def _white(array: Stored) -> int | None:
    """1 or 255, by the brightest of a few frames. None if the values are no colours."""
    rows, brightest = array.for_camera(), 0.0
    for row in _samples(array):
        with contextlib.suppress(DataError):  # It recurs for whoever asks for that frame.
            image = rows.read(row, row + 1)
            if not 0 <= image.min() <= image.max() <= 255:
                return None
            if (brightest := max(brightest, image.max())) > 1:
                break
    return 1 if 0 < brightest <= 1 and array.dtype.kind == "f" else 255
