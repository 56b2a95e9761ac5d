"""All that the reader knows of a container."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from roboreel._core.arrays import Ints
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.containers.stack import Stack
from roboreel._storage.files import File


class Schema(NamedTuple):
    name: str
    encoding: str
    """Empty where the file names a type and does not define it."""
    data: bytes
    origin: str = ""
    """A digest of the definition, if it comes from another file."""


class Channel(Protocol):
    """One publisher's messages on one topic in one file, numbered in the order they were written.

    It is thread-safe and holds no open file.
    """

    file: File
    topic: str
    encoding: str
    schema: Schema | None
    log_times: Ints
    publish_times: Ints
    """The log times, where a container records no others."""
    sizes: Ints
    chunks: Ints
    """Equal for messages that are best read together."""

    @property
    def positions(self) -> Ints:
        """They rise in the order of writing, over all channels of the file."""

    @property
    def compressed_chunks(self) -> Ints:
        """Where in the file each message's chunk starts, or -1 if that needs no unpacking."""

    def payload(self, message: int) -> bytes: ...

    def stack(self, messages: Ints) -> Stack:
        """Rising messages of one size and chunk."""

    def ragged(self, messages: Ints) -> Ragged:
        """Rising messages of one chunk."""


class AttachmentPlace(NamedTuple):
    name: str
    media_type: str
    offset: int
    size: int
    record_offset: int
    """Where the bytes that its checksum covers begin."""


@dataclass(frozen=True, eq=False)
class FileIndex:
    file: File
    channels: Sequence[Channel]
    cut_at: int | None = None
    """Where the whole records end, if the file has no proper end."""
    declared_count: int | None = None
    """Of messages, by the file's summary."""
    attachments: Sequence[AttachmentPlace] = ()
    metadata: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(len(channel.sizes) for channel in self.channels)
