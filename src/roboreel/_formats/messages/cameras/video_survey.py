"""One pass over a video topic: the order of its messages, what was lost, and what each shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.cameras.messages import data_of
from roboreel._formats.messages.clocks import RestampedTopic
from roboreel._formats.messages.topic import Topic
from roboreel._media.bitstream import PacketFacts, inspect_packet, with_parameters
from roboreel._media.decoder import make_packet, open_decoder
from roboreel._media.packets import Codec
from roboreel._media.references.runs import Runs, find_runs, frames_at_moments, shown_before_loss
from roboreel._storage.records import Record

_AMPLE_REORDER_DEPTH = 8
_MOST_DISPLACED = 16


class MessagePackets(NamedTuple):
    """Every keyframe is given the parameter sets that were sent last, to start decoding there."""

    topic: Topic
    codec: str
    messages: Ints
    sets: Ints
    """For a keyframe its place in `parameters`, else -1."""
    parameters: list[bytes]

    def read(self, number: int) -> bytes:
        data, chosen = _data(self.topic, int(self.messages[number])), int(self.sets[number])
        if chosen < 0 or self.parameters[chosen] in data:
            return data
        return with_parameters(self.codec, data, self.parameters[chosen])


class _Sequence(NamedTuple):
    """The messages with an image in one order, from the first keyframe on."""

    packets: MessagePackets
    runs: Runs
    may_reorder: bool

    @property
    def intact_count(self) -> int:
        return sum(map(len, self.runs.intact))


def survey_video(topic: Topic, codec: str) -> Record:
    sequence = _decoding_order(topic, codec)
    try:
        return _index(sequence)
    except av.FFmpegError as error:
        raise DataError(
            f"{topic.identity} cannot be decoded ({error.strerror}).", "undecodable"
        ) from error


def _data(topic: Topic, message: int) -> bytes:
    return data_of(topic.decode(message)).tobytes()


def _decoding_order(topic: Topic, codec: str) -> _Sequence:
    """By log time; but a stream that is stamped in display order follows only in the file's."""
    facts = []
    for message in range(topic.count):
        try:
            facts.append(inspect_packet(codec, _data(topic, message)))
        except DataError as error:
            raise error.at(topic.label(message)) from error
    by_time, by_file = np.argsort(topic.log_times, kind="stable"), np.arange(topic.count)
    is_near = 0 < np.abs(by_time - by_file).max() <= _MOST_DISPLACED
    keys_rise = (np.diff(topic.log_times[[each.is_key for each in facts]]) >= 0).all()
    orders = [by_time, by_file] if is_near and keys_rise else [by_time]
    sequences = [_follow(topic, codec, facts, _without_repeats(topic, order)) for order in orders]
    best = max(sequences, key=lambda sequence: sequence.intact_count)
    if not best.intact_count:
        raise DataError(
            f"{topic.identity} has no {codec} keyframe with its parameter sets.", "undecodable"
        )
    return best


def _without_repeats(topic: Topic, order: Ints) -> Ints:
    """A message that was logged twice would be applied twice to the frame that it refers to."""
    ties = np.flatnonzero(np.diff(topic.log_times[order]) == 0).tolist()
    repeats = [n for n in ties if _data(topic, int(order[n])) == _data(topic, int(order[n + 1]))]
    return np.delete(order, repeats)


def _follow(topic: Topic, codec: str, facts: Sequence[PacketFacts], order: Ints) -> _Sequence:
    known: dict[bytes, int] = {}
    messages, sets, chosen = list[int](), list[int](), list[PacketFacts]()
    latest, follows_image, headers = b"", True, list[bytes]()
    for message in order.tolist():
        packet = facts[message]
        # The sets may come in messages of their own, one each.
        if packet.parameters and follows_image and (packet.is_key or not packet.has_image):
            latest = packet.parameters
        elif packet.parameters not in latest:
            latest += packet.parameters
        follows_image, is_key = packet.has_image, packet.is_key and (bool(latest) or codec == "vp9")
        if packet.has_image and (messages or is_key):
            messages.append(message)
            sets.append(known.setdefault(latest, len(known)) if is_key else -1)
            chosen.append(packet._replace(is_key=is_key, headers=[*headers, *packet.headers]))
            headers = []
        elif packet.parameters:
            headers += packet.headers
    numbers = np.array(messages, np.int64)
    times = np.sort(topic.log_times[numbers])
    return _Sequence(
        MessagePackets(topic, codec, numbers, np.array(sets, np.int64), list(known)),
        find_runs(
            codec,
            chosen,
            topic.without_seams(times) if isinstance(topic, RestampedTopic) else times,
        ),
        any(packet.may_reorder for packet in chosen),
    )


class _Part(NamedTuple):
    """A run of intact packets, and the packets after it that are not."""

    size: tuple[int, int]
    kept: range
    shown: list[int]
    """In display order."""
    leading: Ints
    """In an open GOP, the packets after the keyframe that refer to the group before it."""
    hidden: Ints
    """The other packets that the decoder shows nothing for."""
    spoilt: int
    """How many frames follow those shown, and cannot be shown themselves."""


def _index(sequence: _Sequence) -> Record:
    packets, intact = sequence.packets, sequence.runs.intact
    stops = [*(run.start for run in intact[1:]), len(packets.messages)]
    parts = [_part(sequence, *pair) for pair in zip(intact, stops, strict=True)]
    order, is_stamped = np.full(stops[-1], -1), np.ones(stops[-1], bool)
    is_stamped[parts[0].leading] = False
    frames, starts, losses, is_held = list[int](), list[int](), list[int](), True
    for part in parts:
        starts.append(frames[-1] + 1 if frames else 0)
        order[part.shown] = own = range(starts[-1], starts[-1] + len(part.shown))
        is_stamped[part.hidden] = False
        timed = own[0] + _frames_at_moments(sequence, part)
        frames += frames[-1:] * len(part.leading) + timed.tolist() + [own[-1]] * part.spoilt
        if len(part.leading) and not is_held:
            losses.append(part.kept.start)
        if is_held := part.spoilt > 0:
            losses.append(part.kept.stop)
    kept = np.concatenate([part.kept for part in parts])
    facts = {"parameters": [each.hex() for each in packets.parameters], "size": parts[0].size}
    return Record(
        facts | {"starts": starts, "losses": packets.messages[losses].tolist()},
        {"messages": packets.messages[kept], "sets": packets.sets[kept], "order": order[kept]}
        | {"stamped": packets.messages[is_stamped], "frames": np.array(frames)},
    )


def _frames_at_moments(sequence: _Sequence, part: _Part) -> Ints:
    if part.shown == sorted(part.shown) or len(part.hidden):
        return np.arange(len(part.shown))
    missing = sequence.runs.missing[part.kept.start + len(part.leading) :]
    return frames_at_moments(part.shown, sequence.runs.positions, missing)


def _part(sequence: _Sequence, run: range, stop: int) -> _Part:
    size, decoded, reorders = _display_order(sequence, run)
    kept, shown = run, decoded
    if reorders and run.stop < stop:
        shown = decoded[
            : shown_before_loss(sequence.packets.codec, decoded, sequence.runs.positions)
        ]
        if len(shown) < len(decoded) and sequence.packets.sets[decoded[-1]] >= 0:
            kept = range(run.start, decoded[-1])  # No group may start with a hidden keyframe.
            shown = [packet for packet in shown if packet in kept]
    unshown = np.setdiff1d(run, decoded)
    is_leading = unshown == run.start + 1 + np.arange(len(unshown))
    spoilt = stop - run.stop + len(decoded) - len(shown)
    return _Part(size, kept, shown, unshown[is_leading], unshown[~is_leading], spoilt)


def _display_order(sequence: _Sequence, run: range) -> tuple[tuple[int, int], list[int], bool]:
    """The image size, the packets that are shown in their order, and whether that took decoding.

    Stamps cannot be trusted to tell the order, so a stream that reorders is decoded once.
    """
    packets, shown, size = sequence.packets, list[int](), None
    depth = _AMPLE_REORDER_DEPTH if sequence.may_reorder else 0
    context = open_decoder(Codec(packets.codec, b"", 0, 0), depth, strict=False)
    for number in range(run.start, run.stop + 1):
        packet = make_packet(packets.read(number)) if number in run else None
        if packet is not None:
            packet.pts = number
        for image in context.decode(packet):
            size = size or (image.height, image.width)
            if number == run.start and not sequence.may_reorder:
                return size, list(run), False
            shown.append(int(image.pts or 0))
    if size is None:
        label = packets.topic.label(int(packets.messages[run.start]))
        raise DataError(f"{label} is a keyframe, but decodes to no image.", "undecodable")
    return size, shown, True
