"""Which episodes are cheap to read together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from roboreel._formats.lerobot.scan import Piece

_LARGEST_GROUP = 64 << 20
"""A row group is read whole, so it is cut only where it is larger than this."""


def cut_into_groups(
    positions: Sequence[int], sizes: Sequence[int], pieces: Mapping[int, list[Piece]], size: int
) -> list[Sequence[int]]:
    """`positions`, whose rows take `sizes` bytes, in runs of about `size` bytes."""
    parts: list[list[int]] = []
    last, total = None, 0
    for position, own in zip(positions, sizes, strict=True):
        piece = next(iter(pieces[position]), last)
        if not parts or total > _most_before(piece, last, size):
            parts.append([])
            total = 0
        parts[-1].append(position)
        last, total = piece, total + own
    return list(parts)


def _most_before(piece: Piece | None, last: Piece | None, size: int) -> int:
    """How large a part may be and still take in `piece`: a new file is the best place to cut."""
    if piece is None or last is None or piece.file.path != last.file.path:
        return size // 16
    return size if piece.group != last.group else _LARGEST_GROUP
