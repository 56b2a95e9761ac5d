"""Guessing where a missing file lies, when a folder above it has another name."""

from __future__ import annotations

import difflib
import posixpath
from collections.abc import Iterable

_MOST_COMPARED = 200


def renaming(expected: str, others: Iterable[str]) -> str:
    """A sentence that offers the likeliest of the `others` with the same file name, if any."""
    name = posixpath.basename(expected)
    alike = [path for path in others if posixpath.basename(path) == name and path != expected]
    nearest = difflib.get_close_matches(expected, alike[:_MOST_COMPARED], n=1, cutoff=0)
    if not nearest:
        return ""
    return f"There is {nearest[0]}: if that is the file, it belongs at {expected}."
