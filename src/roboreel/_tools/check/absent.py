"""What a dataset declares but does not deliver, and where it may lie instead."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable

from roboreel._source.source import Source
from roboreel._tools.check.findings import Finding

_STATE_OR_ACTION = re.compile(r"(?!annotation\.)(.*[._])?(state|action)s?([._].*)?")
# Where robomimic, LIBERO and Isaac Lab keep the whole scene, whose size changes with the task.
_SIMULATOR_STATE = re.compile(r"states(\..*)?")


def with_absences(found: Iterable[Finding], source: Source) -> list[Finding]:
    """To lose a camera, a state or an action spoils training, unless nobody asked for it."""
    reader = source.origin(0)[0] if source.episodes else source.reader
    extras = reader.extras()
    vital = {
        k for k in source.absent if extras.is_declared_camera(k) or _STATE_OR_ACTION.fullmatch(k)
    }
    vital -= {k for k in vital if _SIMULATOR_STATE.fullmatch(k) and not extras.is_declared(k)}
    graded = [
        dataclasses.replace(finding, severity="error")
        if finding.code == "absent-feature" and finding.feature in vital
        else finding
        for finding in found
    ]
    return graded + [
        Finding(code, severity, f"{reader.info.name}: {sentence}", None, key)
        for key, (code, sentence, severity) in extras.layout_problems()
        if key is None or key in source.absent
    ]
