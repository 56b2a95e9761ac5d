"""How long jobs report their progress, without knowing who shows it."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the units of work done and their total."""


def no_progress(done: int, total: int) -> None:
    """Tell nobody."""
