"""Steps around a sample, held within its episode."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from roboreel._core.arrays import Ints
from roboreel._core.errors import UsageError

_LONGEST = 1 << 20


def parse_window(key: str, offsets: Iterable[int]) -> Ints:
    try:
        listed = itertools.islice(offsets, _LONGEST + 1)
        window = np.array([operator.index(offset) for offset in listed], np.int32).astype(np.int64)
    except (TypeError, OverflowError) as error:
        raise UsageError(
            f"The window of {key} must list whole offsets in frames, such as range(16), "
            f"not {offsets!r:.80}."
        ) from error
    if not len(window):
        raise UsageError(f"The window of {key} is empty. Give at least one offset.")
    if len(window) > _LONGEST:
        raise UsageError(f"The window of {key} has more than the limit of {_LONGEST:,} offsets.")
    return window


def clamp(steps: Ints, lengths: Ints, window: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """The steps of each window, [samples, offsets], and which of them fell outside the episode."""
    wanted = steps[:, None] + window
    clamped = np.minimum(np.maximum(wanted, 0), lengths[:, None] - 1)
    return clamped, clamped != wanted
