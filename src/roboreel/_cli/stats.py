"""roboreel stats"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_file, output_folder
from roboreel._core.errors import UsageError

if TYPE_CHECKING:
    from roboreel._source.reader import Reader
    from roboreel._statistics.summary import Statistics

_LEFT_TO_JSON = ("count", "q10", "q90")
_COUNTERS = ("frame_index", "episode_index", "index", "task_index")


def stats(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    overrides: options.Overrides = None,
    keys: options.Keys = None,
    quantile: Annotated[
        list[float] | None, typer.Option(metavar="Q", help="A further quantile, such as 0.999.")
    ] = None,
    cameras: Annotated[
        bool, typer.Option("--cameras", help="Decode a sample of frames and measure it.")
    ] = False,
    chunk: Annotated[
        int | None, typer.Option(min=1, help="Measure actions over a window of this many steps.")
    ] = None,
    per_step: Annotated[
        bool, typer.Option("--per-step", help="Measure each step of the window apart.")
    ] = False,
    write: Annotated[
        bool,
        typer.Option(
            "--write",
            help="Replace the dataset's meta/stats.json, or write a config's dataset_stats.json.",
        ),
    ] = False,
    absolute: Annotated[
        bool,
        typer.Option("--absolute", help="Let --write replace statistics of relative actions."),
    ] = False,
    trainer: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="TRAINER", help="Make the files of openpi, gr00t or openvla instead."
        ),
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="With --for: write the files here.")
    ] = None,
    delta: Annotated[
        str | None,
        typer.Option(metavar="RUNS", help="For openpi: its mask of delta actions, such as 6,-1."),
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="KEY", help="With --for: the feature that is the state.")
    ] = None,
    action: Annotated[
        str | None, typer.Option(metavar="KEY", help="With --for: the feature that is the action.")
    ] = None,
    poses: Annotated[
        list[str] | None,
        typer.Option(metavar="PARTS", help="For gr00t: the parts that are end-effector poses."),
    ] = None,
    ray: options.Ray = None,
    json: options.Json = False,
) -> None:
    """Exact statistics of a dataset."""
    import roboreel
    from roboreel._core.feature import pad_key
    from roboreel._tools import stored_statistics

    data = Data(path, config, join, episodes, overrides)
    if trainer is not None:
        from roboreel._cli.trainer_stats import TrainerRequest, run

        if data.is_config or quantile or cameras or per_step or ray:
            raise UsageError(
                "--for takes a dataset's path, and no --quantile, --cameras, --per-step or --ray."
            )
        parts = map(options.parse_names, (keys, poses))
        request = TrainerRequest(trainer, chunk, delta, state, action, *parts)
        run(request, data.source(), path, output, write=write, absolute=absolute, json=json)
        return
    if output or delta or state or action or poses:
        raise UsageError("--output, --delta, --state, --action and --poses go with --for.")
    if write and (chunk or per_step):
        raise UsageError("meta/stats.json describes single steps, so --write takes no window.")
    if keys and not options.parse_names(keys):
        raise UsageError("--keys names no feature. Give some, or leave it out.")
    beside = None
    if data.is_config:  # As a processor is fitted. A file that is to be replaced may be stale.
        own = ["use_weight_for_sampling=false", *["dataset_stats=null"] * write]
        data = replace(data, overrides=[*own, *(overrides or ())])
        beside = output_file(Path(path).with_name("dataset_stats.json")) if write else None
    with options.executor(ray):
        measured: Any = (
            data.dataset(chunk, None, "stretch", cache=False, cameras=cameras)
            if chunk or data.is_config
            else data.source()
        )
        target = None
        if write and not data.is_config:
            target = stored_statistics.require_writable(measured)
            output_folder(f"{target.info.name}/meta")
        with terminal.progress("Measuring") as progress:
            found = roboreel.statistics(
                measured,
                keys=options.parse_names(keys),
                quantiles=quantile or (),
                per_step=per_step,
                cameras=cameras,
                progress=progress,
            )
            if beside is not None:
                measured.save_statistics(beside, progress)
                terminal.note(f"Wrote {beside}.")
    if target is not None:
        _write(target, found, absolute=absolute)
    if json:
        terminal.print_json(found)
    elif found:
        names = [name for name in next(iter(found.values())) if name not in _LEFT_TO_JSON]
        hidden = {*_COUNTERS, *map(pad_key, found)}
        shown = {key: named for key, named in found.items() if keys or key not in hidden}
        rows = (row for key, named in shown.items() for row in _rows(key, named, names, measured))
        terminal.table(["feature", "count", *names], rows, right=["count", *names])


def _write(target: Reader, found: dict[str, Statistics], *, absolute: bool) -> None:
    from roboreel._tools.stored_relative import find_relative
    from roboreel._tools.stored_statistics import replace_stored

    if "action" in found and not absolute and (relative := find_relative(target)):
        terminal.note(f"{relative}. They stay; --absolute would replace them.", "warning")
        found = {key: named for key, named in found.items() if key != "action"}
    terminal.note(f"Wrote {replace_stored(target, found)}.")


def _rows(key: str, found: Statistics, names: list[str], measured: Any) -> Iterator[list[str]]:
    import numpy as np

    from roboreel._core.feature import flat_names

    shape, count = found["mean"].shape, found["count"]
    feature = getattr(measured, "features", {}).get(key)
    is_camera = feature is not None and feature.is_camera
    labels = [] if feature is None or is_camera else flat_names(feature.names)
    for place in np.ndindex(shape):
        name = key if shape == (1,) else f"{key}{list(place[:1] if is_camera else place)}"
        label = f" {labels[place[-1]]}" if len(labels) == shape[-1] > 1 else ""
        yield [
            name + label,
            f"{count[place[0] % len(count)]:,}",
            *(f"{found[n][place]:.5g}" for n in names),
        ]
