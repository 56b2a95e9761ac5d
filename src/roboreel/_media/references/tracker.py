"""What the codecs' trackers share."""

from __future__ import annotations

from collections.abc import Sequence


class HeaderError(Exception):
    """A header ends early, or cannot be right."""


class Tracker:
    """Is shown one stream's packets in decoding order. This one knows of no frame counter.

    Attributes:
        modulus: The count at which the codec's frame counter starts over.
        position: The last packet's place in display order and its modulus, if the header has one.
            The modulus is 1 where the order starts over.
    """

    modulus = 1
    position: tuple[int, int] | None = None

    def follows(self, headers: Sequence[bytes], *, is_first: bool) -> bool:
        """False if a packet is missing before this one. `is_first` if decoding starts at it."""
        return True


class Bits:
    """Reads a header from its highest bit."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data, "big"), 8 * len(data)

    @staticmethod
    def of_nal(payload: bytes) -> Bits:
        return Bits(payload.replace(b"\0\0\3", b"\0\0"))

    def take(self, count: int = 1) -> int:
        if count > self._left:
            raise HeaderError
        self._left -= count
        taken = self._value >> self._left
        self._value -= taken << self._left
        return taken

    def golomb(self, most: int = 2**32) -> int:
        """An unsigned Exp-Golomb number."""
        number = self.take(2 * (self._left - self._value.bit_length()) + 1) - 1
        if number > most:
            raise HeaderError
        return number

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()
