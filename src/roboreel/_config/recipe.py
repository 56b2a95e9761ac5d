"""A recipe file: a `Dataset`'s transforms in YAML, for the commands that try them out."""

from __future__ import annotations

from typing import Any

from roboreel._core.settings import Settings
from roboreel._storage.documents import read_config
from roboreel.transforms._registry import build


class _Recipe(Settings):
    image_transforms: list[Any] | dict[str, list[Any]] | None = None
    transform: list[Any] | None = None
    seed: int = 0


def read_recipe(path: str) -> dict[str, Any]:
    """Arguments for `Dataset`. A bare list is the image transforms."""
    given = read_config(path, any_value=True)
    recipe = _Recipe.parse(
        {"image_transforms": given} if isinstance(given, list) else given, f"{path}: "
    )
    return {name: _built(value, f"{path}: {name}") for name, value in recipe}


def _built(value: Any, where: str) -> Any:
    if isinstance(value, list):
        return [build(entry, f"{where}[{number}]") for number, entry in enumerate(value)]
    if isinstance(value, dict):
        return {key: _built(each, f"{where}.{key}") for key, each in value.items()}
    return value
