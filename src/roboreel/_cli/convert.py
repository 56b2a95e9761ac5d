"""roboreel convert"""

from __future__ import annotations

import os
import re
from typing import Annotated, Any

import typer

from roboreel._cli import edits, options, terminal
from roboreel._cli.outputs import output_folder
from roboreel._core.arguments import require_path, require_utf8
from roboreel._core.errors import UsageError

_FRACTION = re.compile(r"\s*[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")


def convert(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE... DEST", help="Datasets to merge, then a new folder."),
    ],
    to: Annotated[str, typer.Option(metavar="VERSION", help="v3.0 or v2.1.")] = "v3.0",
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Episodes to leave out.")
    ] = None,
    split: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SHARE",
            help="A dataset DEST/NAME, such as train=0.9 or val=3,7. Give several.",
        ),
    ] = None,
    keys: options.Keys = None,
    drop_keys: Annotated[
        list[str] | None, typer.Option(metavar="KEYS", help="Features to leave out.")
    ] = None,
    trim: options.Trim = False,
    codec: Annotated[str | None, typer.Option(help="Encode cameras as av1, h264 or hevc.")] = None,
    crf: Annotated[
        int | None, typer.Option(min=0, help="Encode at this quality; lower is better.")
    ] = None,
    keyframe_interval: Annotated[
        int | None, typer.Option(min=1, help="Encode with this many frames to a keyframe.")
    ] = None,
    image_size: options.ImageSize = "full",
    resize: options.Resize = "stretch",
    ray: options.Ray = None,
    where: edits.Where = None,
    trim_idle: edits.TrimIdle = None,
    max_pause: edits.MaxPause = None,
    fps: edits.Fps = None,
    deltas: edits.Deltas = None,
    rename: edits.Rename = None,
    task: edits.Task = None,
) -> None:
    """Write any source as a LeRobot dataset, copying video where it can.

    Run it again to go on after an interruption.
    """
    from roboreel._tools.convert.options import Conversion
    from roboreel._tools.convert.run import convert as run

    if len(paths) < 2:
        raise UsageError(
            "Give the source, then the folder to write: roboreel convert SOURCE... DEST"
        )
    if (drop or episodes) and len(paths) > 2 and paths[-1].isdigit():
        raise UsageError(
            f"{paths[-1]} would be the folder to write. List episodes with commas, as in --drop"
            f" 2,3. If you mean that folder, write ./{paths[-1]}."
        )
    for source_path in paths[:-1]:
        require_path("SOURCE", source_path)
    if keys and not options.parse_names(keys):
        raise UsageError("--keys names no feature. Give some, or leave it out.")
    require_utf8(os.path.abspath(str(output_folder(paths[-1]))))
    mode: Any = resize
    conversion = Conversion(
        sources=paths[:-1],
        version=to,
        mcap=config,
        join=join,
        on_mismatch="trim" if trim else "error",
        episodes=options.parse_episodes(episodes),
        drop=options.add_episodes(drop) or (),
        splits=_parse_splits(split) if split else None,
        keys=options.parse_names(keys),
        drop_keys=options.parse_names(drop_keys) or (),
        codec=codec,
        crf=crf,
        keyframe_interval=keyframe_interval,
        image_size=options.parse_size(image_size),
        resize=mode,
        edits=edits.edits_of(where, trim_idle, max_pause, fps, deltas, rename, task),
    )
    if fps is not None and not deltas:
        terminal.note("--fps picks the nearest steps. If actions are changes, add --deltas action.")
    with options.executor(ray), terminal.progress("Converting") as progress:
        try:
            written = run(conversion, paths[-1], progress)
        except KeyboardInterrupt:
            terminal.note("Interrupted. The same command goes on from here.")
            raise
    for folder, source in written.items():
        terminal.say(
            f"{folder}: LeRobot {to}, "
            + terminal.counted(episodes=len(source.episodes), frames=source.num_frames)
        )


def _parse_splits(given: list[str]) -> dict[str, float | list[int | str]]:
    """The episodes that are given for one name add up."""
    by_name: dict[str, list[str]] = {}
    for text in given:
        name, equals, share = text.partition("=")
        if not equals:
            raise UsageError(f"A split is written as train=0.9 or val=3,7,10-12; not {text!r}.")
        by_name.setdefault(name, []).append(share)
    return {name: _parse_share(name, shares) for name, shares in by_name.items()}


def _parse_share(name: str, shares: list[str]) -> float | list[int | str]:
    if not any(_FRACTION.fullmatch(share) for share in shares):
        return options.add_episodes(shares)
    if len(set(shares)) > 1:
        raise UsageError(f"The split {name} is given as {' and as '.join(shares)}. Keep one.")
    return float(shares[0])
