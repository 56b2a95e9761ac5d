"""The data that a command was pointed at, opened as the command needs it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from roboreel._cli import terminal
from roboreel._cli.options import parse_episodes, parse_size
from roboreel._core.arguments import require_path
from roboreel._core.errors import UsageError
from roboreel._storage.files import is_yaml

if TYPE_CHECKING:
    from roboreel._config.loading import ConfigDataset
    from roboreel._formats.spec import SourceSpec
    from roboreel._sampling.base import BaseDataset
    from roboreel._source.source import Source

_LONGEST_CHUNK = 1 << 20


@dataclass(frozen=True)
class Data:
    path: str
    config: str | None = None
    join: list[str] | None = None
    episodes: list[str] | None = None
    overrides: list[str] | None = None

    @property
    def is_config(self) -> bool:
        """Whether the path is a `shape_meta` config."""
        is_config = is_yaml(require_path("PATH", self.path))
        if is_config and (self.config or self.join or self.episodes):
            raise UsageError(
                "A shape_meta config names its own data, so it takes no -c, --join or --episodes."
            )
        if self.overrides and not is_config:
            raise UsageError("--set is for shape_meta configs.")
        return is_config

    def configured(self, split: Any = "train", *, cache: bool = True) -> ConfigDataset:
        import roboreel

        with terminal.progress("Opening and fitting") as progress:
            return roboreel.from_config(
                self.path, split, overrides=self.overrides or (), cache=cache, progress=progress
            )

    @functools.cached_property
    def spec(self) -> SourceSpec:
        from roboreel._formats.spec import SourceSpec

        episodes = parse_episodes(self.episodes)
        return SourceSpec(self.path, episodes, options=self.config, join=self.join)

    def source(self) -> Source:
        with terminal.progress("Indexing") as progress:
            return self.spec.open(progress)

    def sources(self) -> list[Source]:
        """To be described, for which they need no rate."""
        if not self.is_config:
            with terminal.progress("Indexing") as progress:
                return [self.spec.open(progress, need_rate=False)]
        from roboreel._config.opening import open_directories

        with terminal.progress("Indexing") as progress:
            return [
                directory.source
                for directory in open_directories(self.path, self.overrides or (), progress)
            ]

    def transforms(self, recipe: str | None) -> dict[str, Any]:
        from roboreel._config.recipe import read_recipe

        if recipe is not None and self.is_config:
            raise UsageError("A shape_meta config has its own transforms, so it takes no --recipe.")
        return {} if recipe is None else read_recipe(recipe)

    def dataset(
        self,
        chunk: int | None,
        image_size: str | None,
        resize: Any,
        *,
        cache: bool = True,
        cameras: bool = True,
        recipe: str | None = None,
    ) -> BaseDataset:
        import roboreel

        transforms = self.transforms(recipe)
        if self.is_config:
            return self.configured(cache=cache)
        if (chunk or 0) > _LONGEST_CHUNK:
            raise UsageError(f"--chunk is at most {_LONGEST_CHUNK:,} steps, not {chunk:,}.")
        source = self.source()
        windows = {"action": range(chunk)} if chunk and "action" in source.features else None
        source.scan_all()
        keys = [key for key, feature in source.features.items() if cameras or not feature.is_camera]
        return roboreel.Dataset(
            source, keys, windows, parse_size(image_size), resize, cache, **transforms
        )
