"""One episode as it was recorded: topics, attachments and metadata, with no alignment."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arguments import require_choice, require_list
from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError, UsageError, suggest
from roboreel._core.notices import warn
from roboreel._formats.messages.attachment import Attachment
from roboreel._formats.messages.clocks import CLOCKS, SECOND, Clock, stamps_of
from roboreel._formats.messages.containers.channel import Channel, FileIndex
from roboreel._formats.messages.episodes import EpisodeFiles
from roboreel._formats.messages.fields import FieldPath, parse_path
from roboreel._formats.messages.indexing import index_of
from roboreel._formats.messages.jumps import describe_steps_back
from roboreel._formats.messages.topic import Topic
from roboreel._formats.messages.vectors import first_dimensions, read_publishers

_MESSAGES_AT_ONCE = 1 << 16


class Column(NamedTuple):
    """A field of all a topic's messages, in time order.

    Attributes:
        stamps: Each message's time in nanoseconds.
        values: [messages, dimensions].
        names: The name of each dimension.
    """

    stamps: Ints
    values: Array
    names: list[str]


class Message(NamedTuple):
    """One decoded message.

    Attributes:
        topic: The name of its topic.
        log_time: When it was recorded, in nanoseconds.
        publish_time: When it was sent, in nanoseconds.
        value: A dict in schema order. Numeric arrays and bytes are read-only NumPy arrays.
    """

    topic: str
    log_time: int
    publish_time: int
    value: Any


class NoSuchStreamError(DataError):
    """A selector names a topic or attachment that an episode does not have."""


class Recording:
    """One episode: a file, or a rosbag2 folder with its splits. It is indexed on first use.

    Attributes:
        name: The file's stem, or the folder's name.
        files: The paths of its files.
    """

    def __init__(self, file_sets: Sequence[EpisodeFiles], *, quiet: bool = False) -> None:
        # Several file sets are the same episode in joined roots.
        self.file_sets, self._quiet = file_sets, quiet
        self.name = file_sets[0].name
        self.files = [file.path for file_set in file_sets for file in file_set.files]

    @functools.cached_property
    def topics(self) -> dict[str, Topic]:
        """By name, those without messages too."""
        channels = defaultdict(list)
        definitions = (each.definitions for each in self.file_sets for _ in each.files)
        for index, own in zip(self._indexes, definitions, strict=True):
            for channel in map(own.applied_to, index.channels):
                channels[channel.topic].append(channel)
        return {name: Topic(name, own) for name, own in channels.items()}

    @functools.cached_property
    def attachments(self) -> dict[str, Attachment]:
        """By name; of two with one name, the later."""
        return {
            p.name: Attachment(index.file, p) for index in self._indexes for p in index.attachments
        }

    @functools.cached_property
    def metadata(self) -> dict[str, dict[str, str]]:
        """The records by name, their values as they are written."""
        return {
            name: dict(values) for index in self._indexes for name, values in index.metadata.items()
        }

    @functools.cached_property
    def log_stamps(self) -> Ints:
        """The time of each step: the `log_stamps` attachment, or else every distinct log time."""
        if (attachment := self.attachments.get("log_stamps")) is None:
            times = [topic.log_times for topic in self.topics.values()]
            return np.unique(np.concatenate([np.empty(0, np.int64), *times]))
        stamps = attachment.json()
        if not isinstance(stamps, list) or not all(
            type(s) is int and 0 <= s < 2**63 for s in stamps
        ):
            raise DataError(f"{attachment} should be a list of nanoseconds.", "bad-metadata")
        return np.array(stamps, np.int64)

    @property
    def length(self) -> int:
        """The number of `log_stamps`."""
        return len(self.log_stamps)

    @property
    def duration(self) -> float:
        """Seconds from the first of `log_stamps` to the last."""
        return float(np.ptp(self.log_stamps)) / SECOND if self.length else 0.0

    def column(
        self, selector: str, *, names: Sequence[str] | None = None, clock: Clock = "log"
    ) -> Column:
        """The numbers of a topic or of one of its fields, with their stamps.

        Args:
            selector: A topic, or a field such as "/joint_states.position".
            names: For values that come with names, those to take and their order. By default the
                first message's.
            clock: The stamps to give and sort by: "log" (the recorder's), "publish" (the sender's)
                or "header" (the one in the message).

        Examples:
            >>> recording = roboreel.mcap.episodes("demo/mcap")[0]
            >>> stamps, values, names = recording.column("/joint_states.position")
            >>> values.shape, names
            ((600, 3), ['shoulder', 'elbow', 'gripper'])
        """
        require_choice("clock", clock, CLOCKS)
        names = None if names is None else require_list("names", names)
        name, path = self.resolve(selector)
        topic = self.topic(name)
        dimensions = first_dimensions(topic, path, names)
        (columns, messages, values), *others = read_publishers(
            topic, path, dimensions, lambda text: warn(f"{topic.identity} {text}")
        )
        if others:
            own = [dimensions.names[column] for column in columns]
            raise DataError(
                f"{topic.identity} sends {own} in other messages than the rest of those names. Read"
                " a column for each publisher, or let a mapping align them.",
                "missing-name",
            )
        _warn_if_woven(topic, clock, messages)
        stamps = stamps_of(topic, clock)[messages]
        if (stamps[1:] < stamps[:-1]).any():
            order = np.argsort(stamps, kind="stable")
            stamps, values = stamps[order], values[order]
        return Column(stamps, values, dimensions.names)

    def messages(self, topics: Iterable[str] | None = None) -> Iterator[Message]:
        """Whole messages by log time. Ties keep the file's order.

        Args:
            topics: The names of those to read; all by default.

        Examples:
            >>> recording = roboreel.mcap.episodes("demo/mcap")[0]
            >>> next(recording.messages(["/joint_states"])).value["name"]
            ['shoulder', 'elbow', 'gripper']
        """
        names = [topics] if isinstance(topics, str) else topics
        asked = map(self.topic, self.topics if names is None else names)
        if not (chosen := [topic for topic in asked if topic.count]):
            return
        for topic in chosen:
            _warn_if_woven(topic, "log")
        owners = np.repeat(np.arange(len(chosen)), [topic.count for topic in chosen])
        numbers = np.concatenate([np.arange(topic.count) for topic in chosen])
        order = self._by_log_time([channel for topic in chosen for channel in topic.channels])
        for start in range(0, len(order), _MESSAGES_AT_ONCE):
            some = order[start : start + _MESSAGES_AT_ONCE]
            for owner, number in zip(owners[some].tolist(), numbers[some].tolist(), strict=True):
                topic = chosen[owner]
                times = int(topic.log_times[number]), int(topic.publish_times[number])
                yield Message(topic.name, *times, topic.decode(number))

    def resolve(self, selector: str) -> tuple[str, FieldPath]:
        """The stream and field that a selector names. The longest matching stream wins."""
        streams = [
            *self.topics,
            *(name for name, each in self.attachments.items() if each.is_video),
        ]
        for strip in ("", "/"):
            wanted = selector.lstrip(strip)
            for stream in sorted(streams, key=len, reverse=True):
                name = stream.lstrip(strip)
                if wanted.startswith(name) and wanted[len(name) : len(name) + 1] in ("", ".", "["):
                    return stream, parse_path(wanted[len(name) :])
        nearest = suggest(selector.partition(".")[0], streams)
        raise NoSuchStreamError(
            f"{self.file_sets[0].path} has no topic or video for {selector!r}. {nearest}",
            "missing-topic",
        )

    def topic(self, name: str) -> Topic:
        stream, path = self.resolve(name)
        if path or stream not in self.topics:
            raise UsageError(f"{name!r} is not a topic. {suggest(name, self.topics)}")
        return self.topics[stream]

    def roots_with(self, stream: str) -> list[str]:
        """Of a joined episode's roots, those that have messages or a video of this name."""
        if len(self.file_sets) == 1:
            return [self.file_sets[0].root]
        alone = (Recording([file_set], quiet=True) for file_set in self.file_sets)
        return [
            r.file_sets[0].root
            for r in alone
            if stream in r.attachments or (stream in r.topics and r.topics[stream].count)
        ]

    def losses(self) -> list[tuple[str, str]]:
        """A code and a sentence for each cut-off file, and each count that is not as declared."""
        indexes = iter(self._indexes)
        return [
            loss
            for file_set in self.file_sets
            for loss in file_set.losses([next(indexes) for _ in file_set.files])
        ]

    def _by_log_time(self, channels: list[Channel]) -> Ints:
        """The order of these channels' messages, taken end to end."""
        files = {index.file: number for number, index in enumerate(self._indexes)}
        counts = [len(channel.sizes) for channel in channels]
        file_numbers = np.repeat([files[channel.file] for channel in channels], counts)
        positions = np.concatenate([channel.positions for channel in channels])
        log_times = np.concatenate([channel.log_times for channel in channels])
        return np.lexsort((positions, file_numbers, log_times))

    @functools.cached_property
    def _indexes(self) -> list[FileIndex]:
        for file_set in self.file_sets:
            file_set.require_whole()
        indexes = vars(self)["_indexes"] = [
            index_of(file) for file_set in self.file_sets for file in file_set.files
        ]
        if not self._quiet:
            for _, loss in self.losses():
                warn(loss)
        return indexes

    def __repr__(self) -> str:
        return f"<Recording {self.file_sets[0].path}>"


def _warn_if_woven(topic: Topic, clock: Clock, messages: Ints | None = None) -> None:
    """Raw access is how such a file is examined, so here it is no error."""
    if fault := describe_steps_back(topic, clock, messages):
        warn(f"{topic.name} comes sorted by time, which mixes its runs: {fault}")
