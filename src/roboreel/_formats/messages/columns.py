"""One field of all a topic's messages.

Messages of one size are stacked into a matrix. One of them is traced, the others are checked to
agree with it in every byte that decided its layout, and the field is then a slice of the matrix.
Protobuf and JSON, whose numbers vary in length, are matched against a template instead. Whatever
does not fit goes through the general decoder.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.blocks import ZSTD_MAGIC
from roboreel._formats.messages.containers.channel import Channel
from roboreel._formats.messages.containers.stack import Stack
from roboreel._formats.messages.encodings.decoding import Decoder
from roboreel._formats.messages.encodings.reader import Located, Tracer
from roboreel._formats.messages.fields import FieldPath, Shape, pick
from roboreel._formats.messages.runs import Found, Run, common_type, side_by_side
from roboreel._formats.messages.templates import by_templates
from roboreel._formats.messages.topic import Topic

_LARGEST_STACKED = 1 << 16
_FEWEST_TRACED = 4
_PIECES_AT_ONCE = 128
_MOST_RESERVED = 1 << 30
_MOST_LAYOUTS = 64
"""For one size of message. Beyond it the layout is taken to vary."""


class _Layout:
    def __init__(self, decoder: Decoder, message: Array, path: FieldPath) -> None:
        tracer = Tracer(message.tobytes())
        self._leaves, self.shape = pick(decoder.read(tracer), path)
        self._columns = np.flatnonzero(tracer.deciding)
        self._bytes = message[self._columns]
        self._dtype = common_type(self._leaves)
        self._leaves = _merged(self._leaves)

    def fits(self, stack: Stack) -> Array:
        """Which messages have this layout."""
        varies = stack.varies[self._columns]
        is_possible = ((stack.first[self._columns] == self._bytes) | varies).all()
        if not is_possible or not varies.any():
            return np.full(stack.count, is_possible)
        columns = self._columns[varies]
        found = stack.cut(columns[0], columns[-1] + 1)[:, columns - columns[0]]
        return np.asarray((found == self._bytes[varies]).all(axis=1))

    def values(self, stack: Stack) -> Array:
        columns = [
            stack.cut(leaf.offset, leaf.offset + len(leaf) * leaf.dtype.itemsize).view(leaf.dtype)
            if isinstance(leaf, Located)
            else np.broadcast_to(leaf, (stack.count, np.size(leaf)))
            for leaf in self._leaves
        ]
        return side_by_side(columns, stack.count, self._dtype)


_Layouts = dict[tuple[Decoder, int], list[_Layout]]
"""Those met so far, for each size of message."""


def read_runs(topic: Topic, path: FieldPath, *, trace: bool = True) -> list[Run]:
    """The field at `path` of every message, in one run for each shape that it takes."""
    pieces, runs = _pieces(topic, path, trace), list[Run]()
    if (first := next(pieces, None)) is None:
        return []
    # Most topics keep one shape. Its rows go straight to their place, and unused ones cost nothing.
    capacity = min(topic.count, _MOST_RESERVED // max(1, first.values[0].nbytes))
    messages, filled = np.empty(capacity, np.int64), 0
    values = np.empty((capacity, first.values.shape[1]), first.values.dtype)
    others = list[Run]()
    for piece in itertools.chain([first], pieces):
        stop = filled + len(piece.messages)
        if stop <= capacity and piece.values.dtype == values.dtype and piece.shape == first.shape:
            messages[filled:stop], values[filled:stop], filled = piece.messages, piece.values, stop
            continue
        others.append(piece)
        if len(others) == _PIECES_AT_ONCE:  # Each may be a view that keeps its whole stack alive.
            runs, others = runs + _joined(others), []
    return _joined([Run(messages[:filled], values[:filled], first.shape), *runs, *others])


def _pieces(topic: Topic, path: FieldPath, trace: bool) -> Iterator[Run]:
    layouts: _Layouts = defaultdict(list)
    for (channel, start), own in itertools.groupby(topic.blocks(), lambda block: block[:2]):
        decoder, blocks = topic.decoder(channel), (places for *_, places in own)
        if not trace:
            found: Iterator[Found] = ((places, []) for places in blocks)
        elif decoder.template:
            found = by_templates(channel, blocks, decoder.template, path)
        else:
            found = ((b, _by_tracing(channel, b, decoder, path, layouts)) for b in blocks)
        for places, runs in found:
            is_read = np.zeros(len(places), bool)
            for run in runs:
                is_read[run.messages - places[0]] = True
                yield run._replace(messages=start + run.messages)
            for message in (start + places[~is_read]).tolist():
                yield read_one(topic, message, path)


def _by_tracing(
    channel: Channel, places: Ints, decoder: Decoder, path: FieldPath, layouts: _Layouts
) -> Iterator[Run]:
    for own, stack in _stacks(channel, places, decoder):
        yield from _traced(own, stack, decoder, path, layouts[decoder, stack.size])


def _joined(runs: list[Run]) -> list[Run]:
    by_shape: dict[Shape, list[Run]] = defaultdict(list)
    for run in runs:
        by_shape[run.shape].append(run)
    return [
        Run(
            np.concatenate([run.messages for run in alike]),
            np.concatenate([run.values for run in alike]),
            shape,
        )
        if len(alike) > 1
        else alike[0]
        for shape, alike in by_shape.items()
    ]


def read_one(topic: Topic, message: int, path: FieldPath) -> Run:
    decoded = topic.decode(message)
    try:
        leaves, shape = pick(decoded, path)
    except DataError as error:
        raise error.at(topic.label(message)) from error
    values = side_by_side([np.reshape(leaf, (1, -1)) for leaf in leaves], 1, common_type(leaves))
    return Run(np.array([message]), values, shape)


def _stacks(channel: Channel, places: Ints, decoder: Decoder) -> Iterator[tuple[Ints, Stack]]:
    """A block's messages by size, as far as they are worth stacking."""
    sizes = channel.sizes[places[0] : places[-1] + 1]
    if (sizes == sizes[0]).all():
        by_size = {sizes[0]: places}
    elif decoder.may_be_packed and channel.payload(places[0])[:4] == ZSTD_MAGIC:
        yield from _unpacked_stacks(channel, places, decoder)
        return
    else:
        by_size = {size: places[sizes == size] for size in np.unique(sizes)}
    for size, own in by_size.items():
        if size <= _LARGEST_STACKED:
            yield own, channel.stack(own)


def _unpacked_stacks(
    channel: Channel, places: Ints, decoder: Decoder
) -> Iterator[tuple[Ints, Stack]]:
    by_size: dict[int, dict[int, bytes]] = defaultdict(dict)
    for place in places.tolist():
        with contextlib.suppress(DataError):  # The general decoder will name the message.
            data = decoder.unpack(channel.payload(place))
            if len(data) <= _LARGEST_STACKED // 16:
                by_size[len(data)][place] = data
    for size, messages in by_size.items():
        matrix = np.frombuffer(b"".join(messages.values()), np.uint8).reshape(len(messages), size)
        yield np.array(list(messages)), Stack(matrix)


def _traced(
    messages: Ints, stack: Stack, decoder: Decoder, path: FieldPath, known: list[_Layout]
) -> Iterator[Run]:
    for number in range(_MOST_LAYOUTS):
        if number == len(known):
            if stack.count < _FEWEST_TRACED:
                return
            try:
                known.append(_Layout(decoder, stack.first, path))
            except DataError:  # The general decoder will name the message.
                return
        layout = known[number]
        if (fitting := layout.fits(stack)).all():
            yield Run(messages, layout.values(stack), layout.shape)
            return
        if fitting.any():
            yield Run(messages[fitting], layout.values(stack)[fitting], layout.shape)
            messages, stack = messages[~fitting], stack.only(~fitting)


def _merged(leaves: Sequence[Any]) -> list[Any]:
    """Neighbours of one type as one array, such as the seven numbers of a pose."""
    merged: list[Any] = []
    for leaf in leaves:
        last = merged[-1] if merged else None
        if (
            isinstance(leaf, Located)
            and isinstance(last, Located)
            and (last.dtype, last.offset + len(last) * last.dtype.itemsize)
            == (leaf.dtype, leaf.offset)
        ):
            merged[-1] = Located(last.dtype, last.offset, len(last) + len(leaf))
        else:
            merged.append(leaf)
    return merged
