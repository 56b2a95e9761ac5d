"""Windows of large batches, which are copied in runs, against a loop over the steps."""

import numpy as np
import pytest

from roboreel._sampling.windows import gather_windows

LENGTHS = [3, 40, 1, 25, 9]


@pytest.mark.parametrize("shape", [(), (3,), (2, 2), (0,)])
@pytest.mark.parametrize("dtype", ["bool", "float32", "int64"])
@pytest.mark.parametrize(
    "window",
    [range(8), range(-5, 3), range(-9, -2), range(30, 38), range(78), range(90), [0, 2, 1, 3, 4]],
)
def test_a_window_is_held_within_its_episode(window, dtype, shape):
    column = np.random.default_rng(0).integers(2 if dtype == "bool" else 999, size=(78, *shape))
    column, stops = column.astype(dtype), np.cumsum(LENGTHS).repeat(LENGTHS)
    starts, rows = stops - np.repeat(LENGTHS, LENGTHS), np.arange(78 * 6) * 5 % 78
    values, is_pad = gather_windows(column, rows, starts[rows], stops[rows], np.array(window))
    held = [[min(max(row + n, starts[row]), stops[row] - 1) for n in window] for row in rows]
    np.testing.assert_array_equal(values, column[held], strict=True)
    np.testing.assert_array_equal(is_pad, held != rows[:, None] + window, strict=True)
    assert values.flags.c_contiguous
    assert values.flags.writeable
