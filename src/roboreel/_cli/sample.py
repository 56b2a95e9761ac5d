"""roboreel sample"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_file


def sample(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    overrides: options.Overrides = None,
    index: Annotated[int, typer.Option(help="The sample's number.")] = 0,
    chunk: Annotated[
        int,
        typer.Option(min=1, max=1 << 16, help="Steps in the action window. A config has its own."),
    ] = 16,
    cameras: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY...", help="The cameras that a policy expects, in order."),
    ] = None,
    png: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=output_file, help="Save the sample's images."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Show one sample exactly as a policy gets it."""
    from roboreel._tools.contact_sheet import save_sheet
    from roboreel._tools.sample_report import describe_sample

    found, present = _read(Data(path, config, join, episodes, overrides), index, chunk)
    report = describe_sample(found, index, present, options.parse_names(cameras))
    if png is not None:
        save_sheet(png, {key: found[key] for key in report["camera_order"] if key in present})
    if json:
        terminal.print_json(report, sort_keys=True)
        return
    terminal.table(
        ["key", "type", "shape", "first values"],
        [_row(key, report["values"][key]) for key in report["keys"]],
    )
    for key in (key for key, is_there in report["camera_keys_present"].items() if not is_there):
        terminal.note(f"There is no camera {key}.", "warning")


def _read(data: Data, index: int, chunk: int) -> tuple[dict[str, Any], list[str]]:
    """The sample, flat, and the keys of its cameras."""
    import roboreel
    from roboreel._integrations.lerobot.samples import as_lerobot
    from roboreel._sampling.base import flatten, pick
    from roboreel._tools.sample_report import episode_of

    if data.is_config:
        found = flatten(data.configured(cache=False)[index])
        cameras = [key for key in found if key.startswith(("pixel_values/", "images/"))]
        return found, [k for k in cameras if not found.get(f"camera_is_pad/{k.split('/', 1)[1]}")]
    source, step = episode_of(data.source(), index)
    dataset = roboreel.Dataset(
        source,
        windows={"action": range(chunk)} if "action" in source.features else None,
        cache=False,
    )
    return pick(as_lerobot(dataset, dataset.batch([step])), 0), list(dataset.cameras)


def _row(key: str, value: dict[str, Any]) -> list[object]:
    if "dtype" not in value:
        return [key, value["type"], "", repr(value["preview"])]
    first = (
        f"{each:.5g}" if isinstance(each, float) else str(each)
        for each in value["preview"]["preview"]
    )
    return [key, value["dtype"].removeprefix("torch."), value["shape"], " ".join(first)]
