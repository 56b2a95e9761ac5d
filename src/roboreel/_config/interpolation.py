"""`${...}` in a config, and dotted overrides.

OmegaConf is not used: its resolvers are global, so any library in the process could let a config
evaluate code.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from roboreel._core import limits
from roboreel._core.errors import UsageError, suggest
from roboreel._storage.documents import read_config
from roboreel._storage.yaml import parse_value

Overrides = Iterable[str] | Mapping[str, Any]

_REFERENCE = re.compile(r"\$\{([^${}]*)\}")


def load_config(path: str, overrides: Iterable[tuple[str, Any]] = ()) -> dict[str, Any]:
    """The file's values, with the overrides made and every reference written out."""
    resolved: dict[str, Any] = Document(path, read_config(path), overrides).get()
    return resolved


class Document:
    """A config's values with the overrides made. Only those that are asked for are resolved."""

    def __init__(
        self,
        path: str,
        values: dict[str, Any],
        overrides: Iterable[tuple[str, Any]],
        *,
        also_beside: str | None = None,
    ) -> None:
        self._path, self._root = path, _copied(values)
        self._resolver = _Resolver(path, also_beside or path)
        for key, value in overrides:
            self._resolver.override(self._root, key, value)

    def get(self, *steps: str) -> Any:
        return self._resolved(self.written(*steps), steps)

    def keys(self, *steps: str) -> list[str]:
        """Empty where there is no mapping."""
        node = self.written(*steps)
        node = self._resolved(node, steps) if isinstance(node, str) else node
        return list(node) if isinstance(node, dict) else []

    def written(self, *steps: str) -> Any:
        """With its references as they are. None if there is no such key."""
        node = self._root
        for place, step in enumerate(steps):
            node = self._resolved(node, steps[:place]) if isinstance(node, str) else node
            node = node.get(step) if isinstance(node, dict) else None
        return node

    def _resolved(self, node: Any, steps: Iterable[str]) -> Any:
        return self._resolver.resolve(node, self._root, self._path, ".".join(map(str, steps)), 0)


def beside(config: str, path: str) -> str:
    """A path that a config names: beside the config if it is there, else as it is.

    Last comes the folder above configs/, from which a Hydra project is launched.
    """
    if "://" in path:
        return path
    path = os.path.expanduser(path)
    projects = [str(each.parent) for each in Path(config).parents if each.name == "configs"]
    places = (os.path.join(folder, path) for folder in (os.path.dirname(config), "", *projects))
    return next(filter(os.path.exists, places), path)


def override_pairs(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return overrides.items()
    return map(_parse_override, [overrides] if isinstance(overrides, str) else overrides)


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = str(text).lstrip("+").partition("=")
    if not equals:
        raise UsageError(f"An override is written as dotted.key=value, not {text!r}.")
    return key, parse_value(value)


def _copied(value: Any) -> Any:
    """Without the sharing that YAML anchors make, so that an override changes one place."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def _steps(path: str) -> list[str]:
    return [step for step in re.split(r"[.\[\]]", path) if step]


class _Resolver:
    def __init__(self, config: str, base: str) -> None:
        self._config, self._base = config, base
        self._files, self._size = dict[str, Any](), 0

    def override(self, root: dict[str, Any], path: str, value: Any) -> None:
        node: Any = root
        for place, step in enumerate(steps := _steps(path), 1):
            if isinstance(node, dict):
                node.setdefault(step, {})
            key = self._key(node, step, f"{self._config}: the override {path}")
            if place == len(steps):
                node[key] = value
            elif isinstance(node[key], str):
                node[key] = self.resolve(node[key], root, self._config, path, 0)
            node = node[key]

    def resolve(self, value: Any, root: Any, file: str, path: str, depth: int) -> Any:
        self._size += 1 + (len(value) // 64 if isinstance(value, str) else 0)
        if depth > 2 * limits.NESTING or self._size > limits.YAML_NODES:
            raise UsageError(
                f"{file}: {path:.200} refers to itself, or grows past the limit of"
                f" {limits.YAML_NODES:,} values."
            )
        if isinstance(value, dict):
            return {
                k: self.resolve(v, root, file, f"{path}.{k}".lstrip("."), depth + 1)
                for k, v in value.items()
            }
        if isinstance(value, list):
            return [
                self.resolve(item, root, file, f"{path}[{n}]", depth + 1)
                for n, item in enumerate(value)
            ]
        if not isinstance(value, str) or not _REFERENCE.search(value):
            return value
        if whole := _REFERENCE.fullmatch(value):
            return self._referred(whole[1], root, file, path, depth + 1)
        text = _REFERENCE.sub(
            lambda match: str(self._referred(match[1], root, file, path, depth + 1)), value
        )
        return self.resolve(text, root, file, path, depth + 1)

    def _referred(self, reference: str, root: Any, file: str, path: str, depth: int) -> Any:
        where = f"{file}: {path}: ${{{reference}}}"
        resolver, colon, arguments = reference.partition(":")
        first, comma, second = (each.strip(" '\"") for each in arguments.partition(","))
        steps = _steps(second if colon else reference)
        if resolver == "oc.env" and colon:
            if first not in os.environ and not comma:
                raise UsageError(f"{where}: {first} is not set.")
            return os.environ.get(first, second)
        if resolver == "oc.load" and colon:
            file = next(
                (p for p in (beside(file, first), beside(self._base, first)) if os.path.isfile(p)),
                "",
            )
            if not file:
                raise UsageError(
                    f"{where}: {first} is neither beside the config nor in {os.getcwd()}."
                )
            root = self._files[file] = (
                self._files[file] if file in self._files else read_config(file, any_value=True)
            )
        elif colon:
            raise UsageError(
                f"{where}: only oc.load and oc.env are resolved; a config evaluates nothing. Write"
                " the value out."
            )
        elif dots := len(reference) - len(reference.lstrip(".")):
            steps = _steps(path)[:-dots] + steps
        node = root
        for step in steps:
            node = self.resolve(node, root, file, path, depth) if isinstance(node, str) else node
            node = node[self._key(node, step, where)]
        return self.resolve(node, root, file, ".".join(steps), depth)

    @staticmethod
    def _key(node: Any, step: str, where: str) -> Any:
        keys = range(len(node)) if isinstance(node, list) else node
        named = {str(key): key for key in keys} if isinstance(node, list | dict) else {}
        if step not in named:
            raise UsageError(f"{where}: there is no {step!r}. {suggest(step, named)}")
        return named[step]
