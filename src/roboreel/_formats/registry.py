"""The known formats: our own, those of installed packages, and those registered by a call."""

from __future__ import annotations

import functools
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import warn
from roboreel._formats.format import Format
from roboreel._formats.misplaced import no_dataset
from roboreel._storage.folders import Folder

F = TypeVar("F", bound="Format | type[Format]")

GROUP = "roboreel.formats"
_BUILT_IN = {
    "hdf5": "roboreel._formats.hdf5.format:Hdf5Format",
    "lerobot": "roboreel._formats.lerobot.format:LeRobotFormat",
    "mcap": "roboreel._formats.messages.format:McapFormat",
    "rlds": "roboreel._formats.rlds.format:RldsFormat",
    "zarr": "roboreel._formats.zarr.format:ZarrFormat",
}
"""Every `open` imports these modules, so each leaves its heavy imports until they are needed."""

_registered: dict[str, Format] = {}


def register(format: F) -> F:
    """Make a format known in this process. It also works as a decorator.

    A package does the same for every process with an entry point in the group "roboreel.formats".

    Args:
        format: A `Format`, or a class of one that takes no arguments.

    Raises:
        UsageError: It has the name of a built-in format, or lacks a member of `Format`.
    """
    made = _checked(format)
    if made.name in _BUILT_IN:
        raise UsageError(f"{made.name!r} is one of roboreel's own formats. Choose another name.")
    _registered[made.name] = made
    return format


def named(name: str) -> Format:
    if not isinstance(name, str) or name not in (known := _known()):
        raise UsageError(f"There is no format {name!r}. {suggest(str(name), _known())}")
    return known[name]


def detect(root: Folder, expected: str | None = None) -> Format:
    """The one format of `root`. The `expected` one goes before all others, and before none."""
    if expected and named(expected).detect(root):
        return named(expected)
    found = candidates(root)
    if len(found) > 1:
        raise UsageError(
            f"{root.path} could be {' or '.join(repr(each.name) for each in found)}. Choose one"
            " with format= in Python, or with format: in the file for -c."
        )
    if not found and not expected:
        raise no_dataset(root, [name for name in _known() if name not in ("lerobot", "mcap")])
    return found[0] if found else named(str(expected))


def candidates(root: Folder) -> list[Format]:
    """The formats that recognise `root`."""
    return [format for format in _known().values() if format.detect(root)]


def _known() -> dict[str, Format]:
    return _installed() | _registered


@functools.cache
def _installed() -> dict[str, Format]:
    ours = [EntryPoint(name, value, GROUP) for name, value in _BUILT_IN.items()]
    formats: dict[str, Format] = {}
    for point in [*ours, *entry_points(group=GROUP)]:
        try:
            format = _checked(point.load())
        except (ImportError, AttributeError, UsageError) as error:
            raise UsageError(
                f"The format {point.name!r} cannot be loaded from {point.value}: "
                f"{str(error).rstrip('.')}. Repair or uninstall its package."
            ) from error
        if type(first := formats.setdefault(format.name, format)) is not type(format):
            warn(
                f"{point.value} is not used, since {type(first).__module__} already has a format"
                f" named {format.name!r}. Rename it, or uninstall one of the two."
            )
    return formats


def _checked(given: Any) -> Format:
    format: Format = given() if isinstance(given, type) else given
    has_methods = all(callable(getattr(format, name, None)) for name in ("detect", "open"))
    if not has_methods or not isinstance(getattr(format, "name", None), str):
        raise UsageError(f"A format needs a name, detect() and open(), but got {given!r:.80}.")
    return format
