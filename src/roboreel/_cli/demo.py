"""roboreel demo"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from roboreel._cli import terminal
from roboreel._cli.bench import measure, report
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_folder
from roboreel._core.errors import UsageError

_RECORDED = ("lerobot", "mcap", "mcap.yaml", "long", "long.yaml")


def demo(
    keep: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            callback=output_folder,
            help="Record here, to try other commands on it.",
        ),
    ] = None,
) -> None:
    """Record three small datasets and load them. Needs no download."""
    from roboreel._storage.durable import writing
    from roboreel._tools.demo import recordings, robot

    if keep is not None and all((keep / name).exists() for name in _RECORDED):
        terminal.say(f"{keep} holds the demo already. To record it again, remove that folder.")
        return
    if keep is not None and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise UsageError(f"{keep} is not empty. Give a new folder.")
    with _scratch() as scratch:
        folder = scratch / "demo"
        with terminal.progress("Recording a LeRobot dataset") as progress:
            robot.record_lerobot(folder / "lerobot", progress)
        _load("LeRobot v3.0, three AV1 cameras", Data(str(folder / "lerobot")))
        with terminal.progress("Recording ROS 2 messages") as progress:
            recordings.record_mcap(folder / "mcap", folder / "mcap.yaml", progress)
        _load(
            "MCAP, joints at 200 Hz and a JPEG camera at 30",
            Data(str(folder / "mcap"), str(folder / "mcap.yaml")),
        )
        with terminal.progress("Recording one long bag") as progress:
            recordings.record_long(folder / "long", folder / "long.yaml", progress)
        _cut(folder / "long", folder / "long.yaml")
        if keep is not None:  # Only now, so that an interruption leaves nothing behind.
            with writing(keep):
                shutil.copytree(folder, keep, dirs_exist_ok=True)
    terminal.say(
        "The first epoch decodes each frame once; later ones copy it from the frame cache."
    )
    terminal.say("To time your own data: roboreel bench PATH")


def _load(title: str, data: Data) -> None:
    import roboreel

    dataset = data.dataset(16, "224x224", "stretch")
    terminal.say(f"{title}: {len(dataset)} frames", "bold")
    loader = roboreel.Loader(dataset)
    report(loader, measure(loader, None))
    terminal.say()


def _cut(path: Path, mapping: Path) -> None:
    import roboreel

    source = roboreel.open(path, mcap=mapping)
    terminal.say(f"One long bag, cut at its marks: {source.num_frames} frames", "bold")
    for episode in source.episodes:
        terminal.say(f"episode {episode.index}: {episode.tasks[0]}, {episode.metadata['stop']}")
    sample = roboreel.Dataset(source)[0]
    pose, force = (list(sample[key].shape) for key in ("ee", "wrench"))
    terminal.say(f"A sample also has a pose from /tf {pose} and a 1 kHz force {force}.")
    terminal.say()


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """A folder that also takes the demo's cache, so that nothing is left behind."""
    with tempfile.TemporaryDirectory(prefix="roboreel-demo-") as folder:
        os.environ["ROBOREEL_CACHE_DIR"] = f"{folder}/cache"
        yield Path(folder)
