"""The arguments that commands share, and the data that they name."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roboreel._cli import terminal
from roboreel._model.errors import UsageError

if TYPE_CHECKING:
    from roboreel._formats.mcap.recording import Recording
    from roboreel._model.source import Source
    from roboreel._sampling.samples import Samples
    from roboreel._schema.loading import ConfigDataset

DataPath = Annotated[
    str,
    typer.Argument(
        metavar="PATH",
        help="A LeRobot dataset, MCAP recordings, or a shape_meta config.",
        show_default=False,
    ),
]
Config = Annotated[
    str | None,
    typer.Option("--config", "-c", metavar="FILE", help="A YAML file with an mcap: mapping."),
]
Join = Annotated[
    list[str] | None,
    typer.Option(metavar="FOLDER", help="MCAP recordings that add topics to the same episodes."),
]
Episodes = Annotated[
    str | None, typer.Option(metavar="LIST", help="Only these episodes, such as 0,3,10-19.")
]
Keys = Annotated[
    list[str] | None, typer.Option(metavar="KEYS", help="Only these features, with commas between.")
]
Trim = Annotated[
    bool,
    typer.Option("--trim", help="Keep the common prefix where rows and frames differ in number."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a shape_meta config."),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help='Work on a Ray cluster, or on a "local" one.')
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
ImageSize = Annotated[
    str | None,
    typer.Option(metavar="HxW", help='The size of pictures, such as 224x224, or "full".'),
]
Resize = Annotated[str, typer.Option(metavar="MODE", help="stretch, pad or crop.")]

_MOST_EPISODES = 10_000_000


def parse_episodes(text: str | None) -> list[int] | None:
    """From 0,3,10-19 or [0, 3]."""
    if text is None:
        return None
    numbers: list[int] = []
    for item in text.replace(",", " ").strip("[] ").split():
        match = re.fullmatch(r"([0-9]{1,15})(?:-([0-9]{1,15}))?", item)
        if match is None or not 0 <= int(match[2] or match[1]) - int(match[1]) < _MOST_EPISODES:
            raise UsageError(f"Episodes are given as 0,3,10-19, not {text!r}.")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers


def parse_names(given: list[str] | None) -> list[str] | None:
    return (
        [name.strip() for text in given for name in text.split(",") if name.strip()]
        if given
        else None
    )


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text in (None, "full"):
        return None
    if (match := re.fullmatch(r"([0-9]{1,6})(?:[x,]([0-9]{1,6}))?", str(text))) is None:
        raise UsageError(
            f'A picture size is HEIGHTxWIDTH, such as 224x224, or "full"; not {text!r}.'
        )
    return int(match[1]), int(match[2] or match[1])


def engine(ray: str | None) -> contextlib.AbstractContextManager[None]:
    if ray is None:
        return contextlib.nullcontext()
    from roboreel._integrations.ray import connect

    return connect(ray)


@dataclass(frozen=True)
class Data:
    """The data that a command was pointed at."""

    path: str
    config: str | None = None
    join: list[str] | None = None
    episodes: str | None = None
    overrides: list[str] | None = None

    @property
    def is_config(self) -> bool:
        """Whether the path is a `shape_meta` config."""
        is_config = self.path.endswith((".yaml", ".yml"))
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

        found = roboreel.mcap.episodes(self.path, join=self.join)
        chosen = parse_episodes(self.episodes) or range(len(found))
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
        from roboreel._schema.directories import open_directories

        with terminal.progress("Indexing") as progress:
            return [
                directory.source
                for directory in open_directories(self.path, self.overrides or (), progress)
            ]

    def dataset(
        self,
        chunk: int | None,
        image_size: str | None,
        resize: Any,
        *,
        cache: bool = True,
        cameras: bool = True,
    ) -> Samples:
        import roboreel

        if self.is_config:
            return self.configured(cache=cache)
        source = self.source()
        windows = {"action": range(chunk)} if chunk and "action" in source.features else None
        source.settle_all()
        keys = [key for key, feature in source.features.items() if cameras or not feature.is_camera]
        return roboreel.Dataset(source, keys, windows, parse_size(image_size), resize, cache)
