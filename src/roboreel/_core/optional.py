"""Packages that only some jobs need."""

from __future__ import annotations

import importlib
from typing import Any

from roboreel._core.errors import UsageError


def import_optional(module: str, purpose: str, requirement: str | None = None) -> Any:
    """The module, or an error that says what to install. `purpose` starts its sentence."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f'{purpose} needs {module}. Install it with "pip install {requirement or module}".'
        ) from error
