"""The arguments that commands share, and the data that they name."""

from __future__ import annotations

import contextlib
import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from roboreel._cli import terminal
from roboreel._core.errors import UsageError

DataPath = Annotated[
    str,
    typer.Argument(
        metavar="PATH",
        help="A LeRobot dataset, MCAP, ROS bags, any other known format, or a shape_meta config.",
        show_default=False,
    ),
]
Config = Annotated[
    str | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="A YAML file with an mcap: mapping, or another format's options.",
    ),
]
Join = Annotated[
    list[str] | None,
    typer.Option(metavar="FOLDER", help="MCAP or ROS bags that add topics to the same episodes."),
]
Episodes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LIST", help="Only these episodes: 0,3,10-19, or names of MCAP files and ROS bags."
    ),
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
Recipe = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A YAML file with image_transforms: and transform: lists."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
ImageSize = Annotated[
    str | None,
    typer.Option(metavar="HxW", help='The size of images, such as 224x224, or "full".'),
]
Resize = Annotated[str, typer.Option(metavar="MODE", help="stretch, pad, pad_top_left or crop.")]

_MOST_EPISODES = 10_000_000


class Command(TyperCommand):
    """Options that take lists add up when repeated. Any other says that its last is used."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [word.partition("=")[0] for word in args if word.startswith("-")]
        for option in self.params:
            takes_one = not option.multiple and not getattr(option, "is_flag", False)
            if takes_one and sum(word in option.opts for word in given) > 1:
                terminal.note(f"{option.opts[0]} takes one value, so its last is used.", "warning")
        return super().parse_args(ctx, args)


def parse_episodes(given: list[str] | None) -> list[int | str] | None:
    """The episodes of every use of an option that chooses some."""
    if not given:
        return None
    if not (episodes := add_episodes(given)):
        raise UsageError(
            "--episodes names no episode. Give some, as in 0,3,10-19, or leave it out."
        )
    return episodes


def add_episodes(given: list[str] | None) -> list[int | str]:
    """In order. A later list does not repeat what an earlier one has."""
    episodes: list[int | str] = []
    for text in given or ():
        earlier = set(episodes)
        episodes += [episode for episode in _listed_episodes(text) if episode not in earlier]
    return episodes


def _listed_episodes(text: str) -> list[int | str]:
    """From 0,3,10-19 or [0, 3]. Whatever else stands between commas is a name."""
    episodes: list[int | str] = []
    for item in map(str.strip, text.strip("[] ").split(",")):
        is_numbers = re.fullmatch(r"[0-9\s-]*", item) and not re.search(r"[0-9]-[0-9]+-", item)
        episodes += _numbered_episodes(item) if is_numbers else [item.strip("'\"")]
    return episodes


def _numbered_episodes(text: str) -> list[int]:
    numbers: list[int] = []
    for item in text.split():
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
    from roboreel._media.resize import typed_image_size

    return typed_image_size(text)


def executor(ray: str | None) -> contextlib.AbstractContextManager[None]:
    if ray is None:
        return contextlib.nullcontext()
    from roboreel._integrations.ray import connect

    return connect(ray)
