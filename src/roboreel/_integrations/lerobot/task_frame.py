"""LeRobot's table of tasks. It has a module of its own because pandas may not be installed."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import pandas as pd  # type: ignore[import-untyped]

from roboreel._integrations.lerobot.tables import task_text


class TaskFrame(pd.DataFrame):  # type: ignore[misc]
    """`tasks[3]`, `tasks.get(3)` and `3 in tasks` also work, as with the dict of v2.1."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, Integral):
            return super().__getitem__(key)
        if (text := task_text(self, int(key))) is None:
            raise KeyError(key)
        return text

    def __contains__(self, key: Any) -> bool:
        if isinstance(key, Integral):
            return task_text(self, int(key)) is not None
        return bool(super().__contains__(key))
