"""The arguments that commands share, and the data that they name."""

from __future__ import annotations

import contextlib
import re
from typing import Annotated

import typer

from roboreel._core.errors import UsageError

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
    typer.Option(metavar="HxW", help='The size of images, such as 224x224, or "full".'),
]
Resize = Annotated[str, typer.Option(metavar="MODE", help="stretch, pad, pad_top_left or crop.")]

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
            f'An image size is HEIGHTxWIDTH, such as 224x224, or "full"; not {text!r}.'
        )
    return int(match[1]), int(match[2] or match[1])


def executor(ray: str | None) -> contextlib.AbstractContextManager[None]:
    if ray is None:
        return contextlib.nullcontext()
    from roboreel._integrations.ray import connect

    return connect(ray)
