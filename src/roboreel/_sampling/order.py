"""The exact shuffle: a pure function from a place in an epoch to a sample.

It is written out here, on integer arithmetic alone, so that no library's upgrade can change an
order and so that no process has to hold a permutation of a large dataset.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from roboreel._core.arrays import Ints

Words = NDArray[np.uint64]

_SORTED_UP_TO = 1 << 16
"""A Feistel network mixes too few bits poorly, so small orders come from sorting."""
_ROUNDS = 6


def mix(words: Words) -> Words:
    """The SplitMix64 step: a bijection whose outputs pass as random."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def stream(*numbers: int) -> Words:
    """One word that depends on all of these numbers."""
    word = np.zeros(1, np.uint64)
    for number in numbers:
        word = mix(word ^ np.uint64(number % 2**64))
    return word


def shuffled(places: Ints, count: int, *seed: int) -> Ints:
    """The samples at these places of the permutation of `count` that `seed` names."""
    key = stream(*seed)
    if count <= _SORTED_UP_TO:
        order: Ints = np.argsort(mix(mix(np.arange(count, dtype=np.uint64)) ^ key))[places]
        return order
    samples = _feistel(places.astype(np.uint64), count, key)
    while (outside := np.flatnonzero(samples >= count)).size:
        samples[outside] = _feistel(samples[outside], count, key)
    return samples.astype(np.int64)


def _feistel(words: Words, count: int, key: Words) -> Words:
    """A permutation of the numbers that have as many bits as `count`."""
    bits = (count - 1).bit_length()
    high_bits, low_bits = np.uint64(bits // 2), np.uint64(bits - bits // 2)
    one = np.uint64(1)
    for _ in range(_ROUNDS):
        key = mix(key)
        high, low = words >> low_bits, words & ((one << low_bits) - one)
        words = (low << high_bits) | ((high ^ mix(low ^ key)) & ((one << high_bits) - one))
    return words
