"""The arguments that commands share, and the data that they name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated

import typer

from roboreel._model.errors import UsageError

if TYPE_CHECKING:
    from roboreel._model.source import Source
    from roboreel._sampling.samples import Samples

DataPath = Annotated[
    str, typer.Argument(metavar="PATH", help="A LeRobot dataset.", show_default=False)
]
Episodes = Annotated[
    str | None, typer.Option(metavar="LIST", help="Only these episodes, such as 0,3,10-19.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
ImageSize = Annotated[
    str | None,
    typer.Option(metavar="HxW", help='The size of pictures, such as 224x224, or "full".'),
]
Resize = Annotated[str, typer.Option(metavar="MODE", help="stretch, pad or crop.")]

_MOST_EPISODES = 10_000_000


def parse_episodes(text: str | None) -> list[int] | None:
    """ "0,3,10-19" or "[0, 3]"."""
    if text is None:
        return None
    numbers: list[int] = []
    for item in text.replace(",", " ").strip("[] ").split():
        match = re.fullmatch(r"([0-9]{1,15})(?:-([0-9]{1,15}))?", item)
        if match is None or not 0 <= int(match[2] or match[1]) - int(match[1]) < _MOST_EPISODES:
            raise UsageError(f"Episodes are given as 0,3,10-19, not {text!r}.")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text in (None, "full"):
        return None
    if (match := re.fullmatch(r"([0-9]{1,6})(?:[x,]([0-9]{1,6}))?", str(text))) is None:
        raise UsageError(
            f'A picture size is HEIGHTxWIDTH, such as 224x224, or "full"; not {text!r}.'
        )
    return int(match[1]), int(match[2] or match[1])


def open_source(path: str, episodes: str | None = None) -> Source:
    import roboreel

    return roboreel.open(path, episodes=parse_episodes(episodes))


def make_dataset(
    source: Source, chunk: int | None, image_size: str | None, resize: str, *, cache: bool = True
) -> Samples:
    import roboreel

    windows = {"action": range(chunk)} if chunk and "action" in source.features else None
    return roboreel.Dataset(source, None, windows, parse_size(image_size), resize, cache)  # type: ignore[arg-type]
