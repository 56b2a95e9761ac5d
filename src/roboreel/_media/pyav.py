"""Arguments that only some versions of PyAV take."""

from __future__ import annotations

from typing import Any

import av

_MAJOR = int(av.__version__.partition(".")[0])

ONE_THREAD: dict[str, Any] = {"threads": 1} if _MAJOR >= 17 else {}
"""For `reformat`, which from version 17 on starts threads of its own."""

ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if _MAJOR < 19 else {}
"""For `open`, which before version 19 refuses tags that are not UTF-8."""
