"""A field of protobuf or JSON messages, read in batches that each follow a few templates."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._core.threads import core_count, map_ahead
from roboreel._formats.messages.containers.channel import Channel
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.encodings.decoding import Template
from roboreel._formats.messages.encodings.reader import Located
from roboreel._formats.messages.fields import FieldPath, pick
from roboreel._formats.messages.runs import Found, Run, common_type, side_by_side

_BATCH_BYTES = 4 << 20
_LARGEST = 1 << 14
_FEWEST = 16
"""A template costs about as much as decoding this many messages."""
_MOST_WASTED = 8
"""Templates that served fewer. Beyond it the layout is taken to vary."""

MakeTemplate = Callable[[Ragged], Template]


def by_templates(
    channel: Channel, blocks: Iterable[Ints], make: MakeTemplate, path: FieldPath
) -> Iterator[Found]:
    def read(batch: list[Ints]) -> Found:
        small = [own for places in batch if (own := places[channel.sizes[places] <= _LARGEST]).size]
        if sum(map(len, small)) < _FEWEST:
            return np.concatenate(batch), []
        messages = Ragged.joined([channel.ragged(places) for places in small])
        return np.concatenate(batch), list(match(np.concatenate(small), messages, make, path))

    is_long = channel.sizes.sum() > _BATCH_BYTES
    return map_ahead(
        read, _batches(channel, blocks), threads=min(core_count(), 4) if is_long else 0
    )


def match(places: Ints, messages: Ragged, make: MakeTemplate, path: FieldPath) -> Iterator[Run]:
    """The runs of those messages that fit a template. The general decoder names any faults."""
    wasted = 0
    while True:
        fits = np.arange(len(places)) == 0
        with contextlib.suppress(DataError):
            template = make(messages)
            leaves, shape = pick(template.message, path)
            dtype = common_type(leaves)
            fits, found = template.read(
                [each for each in leaves if isinstance(each, Located)], dtype
            )
            count, varying = int(fits.sum()), iter(found)
            columns = [
                next(varying)
                if isinstance(leaf, Located)
                else np.broadcast_to(leaf, (count, np.size(leaf)))
                for leaf in leaves
            ]
            yield Run(places[fits], side_by_side(columns, count, dtype), shape)
        wasted += fits.sum() < _FEWEST
        if wasted == _MOST_WASTED or len(rest := np.flatnonzero(~fits)) < _FEWEST:
            return
        places, messages = places[rest], messages.only(rest)


def _batches(channel: Channel, blocks: Iterable[Ints]) -> Iterator[list[Ints]]:
    batch, size = [], 0
    for places in blocks:
        batch.append(places)
        size += int(channel.sizes[places].sum()) + 64 * len(places)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
