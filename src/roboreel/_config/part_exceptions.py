"""A processor's exceptions by part, which may be written for more robots than this one."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Collection, Mapping

from roboreel._config.sections import Processing
from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import warn
from roboreel.transforms._base import KINDS, Kind


def check_exceptions(
    processing: Processing, parts: Mapping[Kind, Collection[str]], merger: object, where: str
) -> None:
    """An absent part is expected if the merger has a slot for it, and refused if it is a typo."""
    for name, kind in itertools.product(("norm_exception_mode", "dummy_clip_exception"), KINDS):
        slots = getattr(merger, f"max_{kind}_shape_meta", None) or getattr(merger, "parts_meta", ())
        known = {*parts[kind], *(slots if isinstance(slots, dict) else ())}
        for stray in sorted(((getattr(processing, name) or {}).get(kind) or {}).keys() - known):
            problem = f"{where}.{name}.{kind}: there is no part {stray!r}"
            if _is_typo(stray, parts[kind]):
                raise UsageError(f"{problem}. {suggest(stray, parts[kind])}")
            warn(f"{problem} among {list(parts[kind])}, so its entry has no effect.")


def _is_typo(name: str, parts: Collection[str]) -> bool:
    """The other arm's part is none."""
    mirrored = re.sub("left|right", lambda side: "left" if side[0] == "right" else "right", name)
    return mirrored not in parts and bool(difflib.get_close_matches(name, parts, cutoff=0.75))
