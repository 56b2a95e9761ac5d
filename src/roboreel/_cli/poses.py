"""roboreel poses"""

from __future__ import annotations

from typing import Annotated

import typer

from roboreel._cli import options, terminal
from roboreel._cli.outputs import output_folder


def poses(
    path: Annotated[str, typer.Argument(metavar="PATH", help="MCAP recordings or ROS bags.")],
    keys: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY...", help="Positions, orientations or poses; all by default."),
    ] = None,
    targets: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="rela, rotation_6d, or by default both."),
    ] = None,
    out_dir: Annotated[
        str | None,
        typer.Option("--out_dir", "--out-dir", metavar="FOLDER", help="PATH_processed by default."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that are there.")
    ] = False,
) -> None:
    """Derive relative poses and 6D rotations, into files that join their source."""
    from roboreel._tools.poses import TARGETS, derive_poses

    out_dir = None if out_dir is None else str(output_folder(out_dir))
    with terminal.progress("Deriving") as progress:
        chosen = options.parse_names(keys) or [], options.parse_names(targets) or TARGETS
        folder, topics = derive_poses(path, *chosen, out_dir, progress, overwrite=overwrite)
    terminal.say(f"{folder}:")
    for topic in topics:
        terminal.say(f"  {topic}")
