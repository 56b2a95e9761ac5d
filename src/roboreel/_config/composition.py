"""A Hydra config with its `defaults` followed. Files are only read; references stay as written."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from roboreel._core.errors import UsageError, suggest
from roboreel._storage.documents import read_config
from roboreel._storage.files import File

_PRIMARY = "train.yaml"
_MOST_FILES = 256
_ENTRY = re.compile(r"(?:(override|optional)\s+)?([^@\s]+)(?:@(\S+))?")
_HEADER = re.compile(r"(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)")


class Composed(NamedTuple):
    values: dict[str, Any]
    files: dict[str, Path]
    """The file that each group chose."""


class _Default(NamedTuple):
    """One file in a `defaults` list. `is_choice` is false for a bare path, which has no group."""

    keyword: str | None
    group: str
    package: str | None
    name: Any
    is_choice: bool


def merged(lower: Any, upper: Any) -> Any:
    """Mappings are merged key by key. Anything else in `upper` replaces what is below."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: merged(lower.get(key), value) for key, value in upper.items()}


def compose(path: Path) -> Composed:
    """`path` over the files that it names, and those over a train.yaml that has its group."""
    root = _root_of(path)
    composer, primary = _Composer(root), root / _PRIMARY
    values = composer.values(path, [])
    group = path.relative_to(root).parts[0]
    if primary.is_file() and any(each and each.group == group for each in _defaults(primary)):
        composer.files[group] = path
        values = merged(composer.values(primary, []), values)
    return Composed(values, composer.files)


def _root_of(path: Path) -> Path:
    """The folder that holds the groups, such as configs/."""
    named = [each.group for each in _defaults(path) if each and each.group.startswith("/")]
    for folder in path.parents[:4]:
        if any((folder / group[1:]).is_dir() for group in named or ["/data"]):
            return folder
    return path.parent


def _defaults(path: Path, listed: Any = None) -> list[_Default | None]:
    """None stands for the file's own values. Overrides come first, as they replace earlier ones."""
    listed = read_config(path).get("defaults") if listed is None else listed
    if not isinstance(listed, list | None):
        raise UsageError(f"{path}: defaults should be a list, but is {listed!r:.80}.")
    found = [
        default
        for number, entry in enumerate(listed or ())
        for default in _parsed(entry, f"{path}: defaults[{number}]")
    ]
    found += [None] * (None not in found)
    return sorted(found, key=lambda each: not each or each.keyword != "override")


def _parsed(entry: Any, where: str) -> list[_Default | None]:
    if entry == "_self_":
        return [None]
    is_choice = isinstance(entry, dict) and len(entry) == 1
    key, choice = next(iter(entry.items())) if is_choice else (entry, None)
    if not isinstance(key, str) or not (match := _ENTRY.fullmatch(key)):
        raise UsageError(f'{where}: expected "group: name" or a name, found {entry!r:.80}.')
    keyword, group, package = match.groups()
    if not is_choice:
        folder, slash, name = group.rpartition("/")
        return [_Default(keyword, folder or slash, package, name, False)]
    if isinstance(choice, list):
        return [_Default(keyword, group, package, name, False) for name in choice]
    return [_Default(keyword, group, package, choice, True)]


class _Composer:
    def __init__(self, root: Path) -> None:
        self._root, self._count = root, 0
        self.files: dict[str, Path] = {}
        self._decided: set[str] = set()

    def values(self, path: Path, package: list[str]) -> dict[str, Any]:
        self._count += 1
        if self._count > _MOST_FILES:
            raise UsageError(f"{path} includes itself, or defaults name over {_MOST_FILES} files.")
        own, found = dict(read_config(path)), dict[str, Any]()
        for default in _defaults(path, own.pop("defaults", None) or []):
            layer = self._included(default, path, package) if default else _under(package, own)
            found = merged(found, layer)
        return found

    def _included(self, default: _Default, parent: Path, package: list[str]) -> dict[str, Any]:
        """The first choice of a group holds, which is that of the outermost file."""
        keyword, group, place, name, is_choice = default
        is_absolute, steps = group.startswith("/"), [step for step in group.split("/") if step]
        folder = (self._root if is_absolute else parent.parent).joinpath(*steps)
        slot = "/".join(folder.parts[len(self._root.parts) :]) + (f"@{place}" if place else "")
        if is_choice and (slot in self._decided or slot in self.files):
            return {}
        if is_choice:
            self._decided.add(slot)
        if name is None or slot.partition("/")[0] == "hydra":
            return {}
        path = folder / (str(name).removesuffix(".yaml") + ".yaml")
        if not path.is_file():
            if keyword == "optional":
                return {}
            nearest = suggest(str(name), sorted(each.stem for each in folder.glob("*.yaml")))
            raise UsageError(f"{parent}: defaults names {path}, which does not exist. {nearest}")
        if is_choice:
            self.files[slot] = path
        if place:
            return self.values(path, _placed(package, place))
        header = _HEADER.match(File.at(str(path)).text())
        is_moved = header and header[1] != "_group_"
        return self.values(path, _placed([], header[1]) if header and is_moved else package + steps)


def _placed(package: list[str], place: str) -> list[str]:
    steps = [step for step in place.split(".") if step != "_here_"]
    return steps[1:] if steps[:1] == ["_global_"] else package + steps


def _under(package: list[str], values: dict[str, Any]) -> dict[str, Any]:
    for step in reversed(package):
        values = {step: values}
    return values
