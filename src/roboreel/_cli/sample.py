"""roboreel sample"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_file
from roboreel._core.errors import UsageError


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
    grid: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="With --png, show N random draws.")
    ] = 1,
    recipe: options.Recipe = None,
    image_size: options.ImageSize = None,
    resize: options.Resize = "stretch",
    json: options.Json = False,
) -> None:
    """Show one sample exactly as a policy gets it."""
    from roboreel._tools.contact_sheet import save_sheet
    from roboreel._tools.sample_report import describe_sample

    if grid > 1 and png is None:
        raise UsageError("--grid is drawn into an image, so give --png FILE too.")
    data = Data(path, config, join, episodes, overrides)
    arguments = data.transforms(recipe) | {
        "image_size": options.parse_size(image_size),
        "resize": resize,
    }
    draws, present = _read(data, index, chunk, grid, arguments)
    found = draws[0]
    report = describe_sample(found, index, present, options.parse_names(cameras))
    if png is not None:
        save_sheet(
            png,
            {
                key: [each[key] for each in draws]
                for key in report["camera_order"]
                if key in present
            },
        )
    if json:
        terminal.print_json(report, sort_keys=True)
        return
    terminal.table(
        ["key", "type", "shape", "first values"],
        [_row(key, report["values"][key]) for key in report["keys"]],
    )
    for key in (key for key, is_there in report["camera_keys_present"].items() if not is_there):
        terminal.note(f"There is no camera {key}.", "warning")


def _read(
    data: Data, index: int, chunk: int, epochs: int, arguments: dict[str, Any]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The sample in each of the first epochs, flat, and the keys of its cameras."""
    import roboreel
    from roboreel._integrations.lerobot.samples import as_lerobot, set_images
    from roboreel._sampling.batches import EpochIndex, flatten, pick
    from roboreel._tools.sample_report import episode_of

    if data.is_config:
        configured = data.configured(cache=False)
        draws = [flatten(configured[EpochIndex(index, epoch)]) for epoch in range(epochs)]
        cameras = [key for key in draws[0] if key.startswith(("pixel_values/", "images/"))]
        is_pad = {key: draws[0].get(f"camera_is_pad/{key.split('/', 1)[1]}") for key in cameras}
        return draws, [key for key in cameras if not is_pad[key]]
    whole = data.source()
    source, step = episode_of(whole, index)
    windows = {"action": range(chunk)} if "action" in source.features else None
    dataset = roboreel.Dataset(source, windows=windows, cache=False, **arguments)
    set_images(dataset, arguments.get("image_transforms"))
    asked = [EpochIndex(step, draw=index % whole.num_frames)]
    batches = (as_lerobot(dataset, dataset.batch(asked, epoch)) for epoch in range(epochs))
    return [pick(batch, 0) for batch in batches], list(dataset.cameras)


def _row(key: str, value: dict[str, Any]) -> list[object]:
    if "dtype" not in value:
        return [key, value["type"], "", repr(value["preview"])]
    first = (
        f"{each:.5g}" if isinstance(each, float) else str(each)
        for each in value["preview"]["preview"]
    )
    return [key, value["dtype"].removeprefix("torch."), value["shape"], " ".join(first)]
