"""Which of its slots a ring gives away."""

import numpy as np

from roboreel._media.cache.ring_files import ring_in_memory


def test_a_ring_takes_no_more_slots_than_are_needed_at_once():
    ring, taken = ring_in_memory(100, 8), set()
    for turn in range(50):
        tags = 1 + 4 * turn + np.arange(4)
        taken |= set(ring.reserve(tags, np.full(4, turn + 2), now=turn).tolist())
    assert len(taken) == 3 * 4


def test_frames_of_the_last_pass_stay_while_there_are_unused_slots():
    ring, tags, turns = ring_in_memory(100, 8), 1 + np.arange(40), np.arange(40)
    slots = ring.reserve(tags, turns, now=0)
    ring.restart()
    ring.reserve(100 + np.arange(60), np.arange(60), now=0)
    np.testing.assert_array_equal(ring.reserve(tags, turns, now=0), slots)
