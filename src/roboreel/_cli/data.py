"""The data that a command was pointed at, opened as the command needs it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from roboreel._cli import terminal
from roboreel._cli.options import parse_episodes, parse_size
from roboreel._core.errors import UsageError, require_path
from roboreel._storage.files import is_yaml

if TYPE_CHECKING:
    from roboreel._config.loading import ConfigDataset
    from roboreel._formats.messages.recording import Recording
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

    def is_unmapped(self) -> bool:
        from roboreel._formats.opening import folders_of, has_mcap, is_lerobot

        if self.is_config or self.config is not None:
            return False
        (folder,) = folders_of(self.path)
        return not is_lerobot(folder) and has_mcap(folder)

    def recordings(self) -> list[Recording]:
        import roboreel.mcap
        from roboreel._source.selection import EpisodeNames

        found = roboreel.mcap.episodes(self.path, join=self.join)
        names = EpisodeNames(self.path, [recording.file_sets[0].names for recording in found])
        chosen = [
            names.position(episode) if isinstance(episode, str) else episode
            for episode in parse_episodes(self.episodes) or range(len(found))
        ]
        if max(chosen) >= len(found):
            raise UsageError(f"{self.path} has no episode {max(chosen)}: it has {len(found)}.")
        return [found[number] for number in chosen]

    def source(self) -> Source:
        import roboreel

        with terminal.progress("Indexing") as progress:
            episodes = parse_episodes(self.episodes)
            return roboreel.open(
                self.path, episodes=episodes, mcap=self.config, join=self.join, progress=progress
            )

    def sources(self) -> list[Source]:
        if not self.is_config:
            return [self.source()]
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
