"""Batches of numbers alone, read several at a time.

Such a batch takes less time to read than to hand from thread to thread, and most of that time
holds the GIL. In a longer read nearly all of it is copying, which does not.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterator

from roboreel._core.errors import RoboreelError
from roboreel._core.threads import map_ahead
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Request

_BYTES_AT_ONCE = 8 << 20
_MOST_BATCHES = 16


def batches_at_once(dataset: BaseDataset, batch_size: int) -> int:
    if (size := dataset.plain_sample_bytes()) is None:
        return 1
    return max(1, min(_MOST_BATCHES, _BYTES_AT_ONCE // (size * batch_size)))


def read_joined(
    dataset: BaseDataset, requests: Iterator[Request], most: int, threads: int
) -> Generator[tuple[Request, Batch], None, None]:
    """Each request with its batch, whose arrays are slices of those of up to `most` batches."""

    def alone(request: Request) -> Batch:
        return dataset.deliver(dataset.weighted(request))

    def read(group: list[Request]) -> Iterator[tuple[Request, Batch]]:
        with contextlib.suppress(RoboreelError):  # It recurs in the batch that it belongs to.
            return _divided(alone(Request.joined(group)), group)
        return ((request, alone(request)) for request in group)

    for request in itertools.islice(requests, 1):  # No later one gets to read a table before it.
        yield request, alone(request)
    with contextlib.closing(map_ahead(read, _groups(requests, most), threads=threads)) as groups:
        for group in groups:
            yield from group


def _groups(requests: Iterator[Request], most: int) -> Iterator[list[Request]]:
    """They start small, since the first reads of a large table are slow."""
    size = 1
    while group := list(itertools.islice(requests, size)):
        yield group
        size = min(most, 2 * size)


def _divided(batch: Batch, requests: list[Request]) -> Iterator[tuple[Request, Batch]]:
    start = 0
    for request in requests:
        rows = slice(start, start := start + request.size)
        yield request, {key: values[rows] for key, values in batch.items()}
