"""Values for LeRobot's parser, which reads each as YAML 1.1: 000012 as 10, and 1.10 as 1.1."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from roboreel._storage.yaml import parse_value

_PATH = re.compile(r"(^|[._])(root|dir|path)$")
_NAME = re.compile(r"(^|[._])(root|dir|repo_id|run_id|name|revision|project|entity|notes)$")
_PADDED_NUMBER = re.compile(r"(?<![\w.])0[0-9]+(?![\w.])")


def flag_text(name: str, value: Any) -> str:
    """A value of the file or the command line, as it was typed."""
    if _NAME.search(name) and isinstance(value, list):
        return json.dumps(list(map(str, value)))
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if isinstance(value, str) or (is_number and (_NAME.search(name) or _PATH.search(name))):
        return os.path.expanduser(str(value)) if _PATH.search(name) else str(value)
    return json.dumps(value)


def unambiguous(name: str, text: str) -> str:
    """`text` in a form that LeRobot reads as we do."""
    value = parse_value(text)
    if _NAME.search(name):
        is_altered = isinstance(value, int | float) or re.fullmatch(r"[0-9][0-9:._-]*", text)
        return json.dumps(text) if is_altered else text
    if _PATH.search(name) or isinstance(value, str) or not _PADDED_NUMBER.search(text):
        return text
    return json.dumps(value)
