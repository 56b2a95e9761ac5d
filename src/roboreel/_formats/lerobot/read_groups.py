"""Which episodes are cheap to read together."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from roboreel._formats.lerobot.scan import Piece

_LARGEST_GROUP = 64 << 20
"""A row group is read whole, so it is cut only where it is larger than this."""


def cut_into_groups(
    positions: Sequence[int], sizes: Sequence[int], pieces: Mapping[int, list[Piece]], size: int
) -> list[Sequence[int]]:
    """`positions`, whose rows take `sizes` bytes, in runs of about `size` bytes."""
    starts: list[int] = []
    last, total = None, 0
    for place, (position, own) in enumerate(zip(positions, sizes, strict=True)):
        piece = found[0] if (found := pieces[position]) else last
        if not starts or total > _most_before(piece, last, size):
            starts.append(place)
            total = 0
        last, total = piece, total + own
    return [positions[start:stop] for start, stop in itertools.pairwise([*starts, len(sizes)])]


def _most_before(piece: Piece | None, last: Piece | None, size: int) -> int:
    """How large a part may be and still take in `piece`: a new file is the best place to cut."""
    if piece is None or last is None or piece.file.path != last.file.path:
        return size // 16
    return size if piece.group != last.group else _LARGEST_GROUP
