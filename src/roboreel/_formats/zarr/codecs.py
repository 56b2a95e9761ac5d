"""The codecs that chunks may use. Only these are ever run: numcodecs would also unpickle."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from roboreel.formats import DataError, import_optional, limits

_EXTRA = "'roboreel[zarr]'"
_NUMCODECS = (
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "fletcher32", "vlen-bytes", "vlen-utf8"),
    *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
)
_IMAGECODECS = {
    "jpeg": {"colorspace_jpeg": "colorspace", "colorspace_data": "outcolorspace"},
    "jpeg2k": {"planar": "planar"},
    "jpegxl": {"keeporientation": "keeporientation"},
    "png": {},
    "webp": {"hasalpha": "hasalpha"},
}
"""The settings that change what each decodes, with its decoder's names for them."""

numcodecs = import_optional("numcodecs", "Reading Zarr", _EXTRA)


class Codec:
    """Thread-safe, and it pickles."""

    def __init__(self, name: str, settings: Mapping[str, Any], place: str) -> None:
        self.name, self._codec = name.removeprefix("numcodecs."), None
        self._image = self.name.removeprefix("imagecodecs_")
        self.is_image = self._image in _IMAGECODECS
        if self.name in ("blosc", "zstd", "gzip"):  # Their settings only matter for writing.
            self._codec = numcodecs.get_codec({"id": self.name})
        elif self.name in _NUMCODECS:
            self._codec = numcodecs.get_codec({**settings, "id": self.name})
        elif self.is_image:
            names = _IMAGECODECS[self._image].items()
            self._options = {option: settings[key] for key, option in names if key in settings}
        elif self.name != "crc32c":
            risk = " Unpickling could run any code." if self.name == "pickle" else ""
            raise DataError(
                f"{place} is stored with the codec {name!r}, which roboreel does not run.{risk}"
                " Store it with Blosc.",
                "unknown-encoding",
            )

    def decode(self, data: Any) -> Any:
        """Bytes or an array. Damage raises ValueError, RuntimeError or the like."""
        if self.name == "crc32c":
            return _checked(bytes(data))
        if self._codec is None:
            imagecodecs = import_optional("imagecodecs", f"The codec {self.name}", _EXTRA)
            if self._image == "jpeg" and not bytes(data).endswith(b"\xff\xd9"):
                raise ValueError(
                    "the JPEG is cut off"
                )  # Its decoder would fill the rest with grey.
            return getattr(imagecodecs, f"{self._image}_decode")(data, **self._options)
        if self.name == "blosc":
            _require_whole_blosc(data)
        return self._codec.decode(data)


def _require_whole_blosc(data: Any) -> None:
    """Blosc believes its header, and would read past the end of a chunk that is cut off."""
    size, _, stored_size = np.frombuffer(data, "<u4", 3, 4).tolist()
    limits.enforce("The size of a chunk", size, limits.BLOCK_BYTES)
    if stored_size != len(data):
        raise ValueError(f"it has {len(data):,} bytes, but its header says {stored_size:,}")


def _checked(data: bytes) -> bytes:
    crc32c = import_optional("google_crc32c", "The codec crc32c", _EXTRA)
    if crc32c.value(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise ValueError("it does not match its checksum")
    return data[:-4]
