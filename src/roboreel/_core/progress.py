"""How long jobs report their progress, without knowing who shows it."""

from collections.abc import Callable

from roboreel._core.errors import UsageError

Progress = Callable[[int, int], None]
"""Called with the units of work done and their total."""


def no_progress(done: int, total: int) -> None:
    """Tell nobody."""


def require_progress(progress: Progress | None) -> Progress:
    """What a public function was given as `progress`, ready to call."""
    if progress is None:
        return no_progress
    if not callable(progress):
        raise UsageError(
            f"progress must be None or a function of (done, total), not {progress!r:.80}."
        )
    return progress
