"""One topic of an episode: its messages over all channels and splits."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Channel
from roboreel._formats.messages.encodings.decoding import Decoder, decoder_for
from roboreel._storage.cache_home import digest


class Topic:
    """A topic of a recording.

    Attributes:
        name: As it is written in the file.
        type: The name of its schema, or "".
        encoding: That of its messages, such as "cdr".
        count: The number of its messages.
    """

    def __init__(self, name: str, channels: list[Channel]) -> None:
        self.name, self.channels = name, channels
        self.starts = starts_of(np.array([len(channel.sizes) for channel in channels]))
        """Messages are numbered channel after channel, each in the file's order."""
        self.count = int(self.starts[-1])
        self.type = channels[0].schema.name if channels[0].schema else ""
        self.encoding = channels[0].encoding

    @property
    def identity(self) -> str:
        return f"{self.name} in {self.channels[0].file.path}"

    @property
    def version(self) -> str:
        origins = digest([channel.schema and channel.schema.origin for channel in self.channels])
        return " ".join([*(channel.file.version for channel in self.channels), origins])

    @functools.cached_property
    def log_times(self) -> Ints:
        times = [channel.log_times for channel in self.channels]
        return np.concatenate(times) if len(times) > 1 else times[0]

    @functools.cached_property
    def publish_times(self) -> Ints:
        return np.concatenate([channel.publish_times for channel in self.channels])

    @property
    def varies_in_size(self) -> bool:
        return bool(np.ptp(np.concatenate([channel.sizes for channel in self.channels])))

    def decoder(self, channel: Channel) -> Decoder:
        try:
            return decoder_for(channel.encoding, channel.schema)
        except DataError as error:
            raise error.at(f"{self.identity} cannot be decoded") from error

    def find(self, message: int) -> tuple[Channel, int]:
        number = run_at(self.starts, message)
        return self.channels[number], message - int(self.starts[number])

    def decode(self, message: int) -> Any:
        channel, place = self.find(message)
        decoder = self.decoder(channel)
        data = channel.payload(place)
        try:
            return decoder.decode(data)
        except DataError as error:
            raise error.at(self.label(message)) from error

    def first(self) -> int:
        """The earliest message."""
        self.require_messages()
        return int(self.log_times.argmin())

    def recorded_order(self, messages: Ints | None = None) -> Ints:
        """All messages, or these rising ones, as they lie in the files."""
        messages = np.arange(self.count) if messages is None else messages
        files = [channel.file for channel in self.channels]
        if len(set(files)) == len(files):
            return messages
        positions = np.concatenate([channel.positions for channel in self.channels])
        numbers = np.repeat([files.index(file) for file in files], np.diff(self.starts))
        return messages[np.lexsort((positions[messages], numbers[messages]))]

    def require_messages(self) -> None:
        if not self.count:
            raise DataError(
                f"{self.name} has no messages in {self.channels[0].file.path}.",
                "no-messages",
            )

    def blocks(self) -> Iterator[tuple[Channel, int, Ints]]:
        """The messages block by block: a channel, the number of its first, and places in it."""
        for channel, start in zip(self.channels, self.starts.tolist(), strict=False):
            blocks = channel.chunks
            cuts = [0, *(np.flatnonzero(blocks[1:] != blocks[:-1]) + 1).tolist(), len(blocks)]
            for first, stop in itertools.pairwise(cuts if len(blocks) else []):
                yield channel, start, np.arange(first, stop)

    def label(self, message: int) -> str:
        return f"message {message} of {self.name} in {self.find(message)[0].file.path}"

    def __repr__(self) -> str:
        return f"<Topic {self.name}: {self.count} of {self.type or self.encoding}>"
