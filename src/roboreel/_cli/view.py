"""roboreel view"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_file


def view(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    overrides: options.Overrides = None,
    episode: Annotated[
        str,
        typer.Option(
            metavar="NUMBER",
            help="Its episode_index, or the name of an MCAP file or ROS bag. A config counts over"
            " all directories.",
        ),
    ] = "0",
    save: Annotated[
        Path | None,
        typer.Option(
            "--save",
            "--output",
            "-o",
            metavar="FILE.rrd",
            callback=output_file,
            help="Save instead of showing.",
        ),
    ] = None,
) -> None:
    """Look at an episode's cameras, curves and task in Rerun."""
    from roboreel._core.errors import OutOfRangeError, UsageError
    from roboreel._integrations.rerun import view_episode

    data = Data(path, config, join, None, overrides)
    number, *others = options.add_episodes([episode]) or [""]
    if others or (data.is_config and isinstance(number, str)):
        raise UsageError(f"--episode takes the number of one episode, not {episode!r}.")
    if data.is_config and isinstance(number, int):
        episodes = [each for source in data.sources() for each in source.episodes]
        if number >= len(episodes):
            raise OutOfRangeError(
                f"{path} has {len(episodes)} episodes, so none numbered {episode}."
            )
        chosen = episodes[number]
    else:
        chosen = Data(path, config, join, [episode]).source().episodes[0]
    with terminal.progress("Sending") as progress:
        view_episode(chosen, save, progress)
    if save is not None:
        terminal.say(f"Wrote {save}. Open it with: rerun {save}")
