"""Packages that only some jobs need."""

from __future__ import annotations

import importlib
from typing import Any

from roboreel._core.errors import UsageError


def import_optional(module: str, purpose: str, requirement: str | None = None) -> Any:
    """A module that may not be installed, or a `UsageError` that says what to install.

    Args:
        module: The name to import.
        purpose: It starts the error's sentence, such as "Reading HDF5".
        requirement: What to give to pip, if not the module's name.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f'{purpose} needs {module}. Install it with "pip install {requirement or module}".'
        ) from error
