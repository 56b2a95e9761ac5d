"""A file inside an MCAP file."""

from __future__ import annotations

import json
from typing import Any

from zlib_ng import zlib_ng

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import AttachmentPlace
from roboreel._media.container import VideoFile
from roboreel._storage.files import File


class Attachment:
    """An attachment of a recording. Its bytes stay in the file until they are asked for.

    Attributes:
        name: As it is written in the file.
        media_type: Such as "video/mp4".
        size: In bytes.
    """

    def __init__(self, file: File, place: AttachmentPlace) -> None:
        self.file, self._place = file, place
        self.name, self.media_type, self.size = place.name, place.media_type, place.size

    @property
    def is_video(self) -> bool:
        return self.media_type.startswith("video/") or self.name.endswith(".mp4")

    def video(self) -> VideoFile:
        return VideoFile(self.file, self._place.offset, self.size)

    def read(self) -> bytes:
        """Its bytes, checked against their checksum."""
        limits.enforce(f"The size of {self}", self.size, limits.BLOCK_BYTES)
        head = self._place.offset - self._place.record_offset
        record = self.file.read(self._place.record_offset, head + self.size + 4)
        if int.from_bytes(record[-4:], "little") not in (0, zlib_ng.crc32(memoryview(record)[:-4])):
            raise DataError(f"{self} does not match its checksum. Copy the file again.", "checksum")
        return record[head:-4]

    def json(self) -> Any:
        """Its bytes parsed as JSON."""
        try:
            return json.loads(self.read())
        except (ValueError, RecursionError) as error:
            raise DataError(f"{self} is not valid JSON ({error}).", "bad-metadata") from error

    def __repr__(self) -> str:
        return f"attachment {self.name} of {self.file.path}"
