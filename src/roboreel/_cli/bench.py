"""roboreel bench"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data

if TYPE_CHECKING:
    from roboreel._sampling.epochs import Shuffle
    from roboreel._sampling.loader import Loader
    from roboreel._tools.timing import Pass


def bench(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    overrides: options.Overrides = None,
    image_size: options.ImageSize = "224x224",
    resize: options.Resize = "stretch",
    recipe: options.Recipe = None,
    chunk: Annotated[int, typer.Option(min=1, help="Steps in the action window.")] = 16,
    batch_size: Annotated[int, typer.Option(min=1, help="Samples in a batch.")] = 32,
    threads: Annotated[
        int | None, typer.Option(min=0, help="All cores, up to 16, by default.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, help="The most time for each pass.")] = 30,
    cache: Annotated[bool, typer.Option(help="Use the frame cache.")] = True,
    shuffle: Annotated[
        Literal["exact", "rolling", "blocks"],
        typer.Option(help='"rolling" is for data that is larger than the cache.'),
    ] = "exact",
    shuffle_window: Annotated[
        int | None, typer.Option(min=1, help="Samples that are mixed together; 16,384 by default.")
    ] = None,
    echo: Annotated[
        int, typer.Option(min=1, help='How often "rolling" serves each sample in an epoch.')
    ] = 1,
    json: options.Json = False,
) -> None:
    """Time two shuffled epochs of your own dataset, and show where the time goes."""
    import roboreel
    from roboreel._tools.timing import advice

    dataset = Data(path, config, join, episodes, overrides).dataset(
        chunk, image_size, resize, cache=cache, recipe=recipe
    )
    order: Shuffle = True if shuffle == "exact" else shuffle
    loader = roboreel.Loader(
        dataset, batch_size, order, threads=threads, shuffle_window=shuffle_window, echo=echo
    )
    passes = measure(loader, seconds)
    hint = advice(loader, list(passes.values())[-1], cache=cache)
    if json:
        listed = [
            {
                "name": name,
                "samples": each.samples,
                "seconds": each.seconds,
                "samples_per_second": each.rate,
                "shares": each.shares,
            }
            for name, each in passes.items()
        ]
        terminal.print_json({"threads": loader.threads, "passes": listed, "advice": hint})
    else:
        report(loader, passes)
        terminal.say()
        terminal.say(hint)


def measure(loader: Loader, seconds: float | None) -> dict[str, Pass]:
    from roboreel._tools.timing import time_pass

    with terminal.progress("First epoch") as progress:
        first = time_pass(loader, 0, seconds, progress)
    # If the first epoch was cut short, only its own samples are sure to be cached.
    with terminal.progress("Second epoch") as progress:
        second = time_pass(loader, int(first.is_whole), seconds, progress, most=first.samples)
    names = (
        ("first epoch", "second epoch")
        if first.is_whole
        else ("part of the first epoch", "the same again")
    )
    return dict(zip(names, (first, second), strict=True))


def report(loader: Loader, passes: dict[str, Pass]) -> None:
    """Print what a batch holds, the rates, and the stages' shares of the time."""
    from roboreel._sampling.batches import flatten

    batch = flatten(loader.dataset.batch(range(min(loader.batch_size, len(loader.dataset)))))
    terminal.table(
        ["a batch holds", "type", "shape"], [(key, *_kind(v)) for key, v in batch.items()]
    )
    terminal.say()
    rows = [
        (
            name,
            f"{p.samples:,}",
            f"{p.seconds:.2f}",
            f"{p.rate:,.0f}",
            *(f"{share:.0%}" for share in p.shares.values()),
        )
        for name, p in passes.items()
    ]
    numbers = ["samples", "seconds", "samples/s", *next(iter(passes.values())).shares]
    terminal.table([f"shuffled, {loader.threads} threads", *numbers], rows, right=numbers)


def _kind(value: Any) -> tuple[object, object]:
    return ("list", [len(value)]) if isinstance(value, list) else (value.dtype, list(value.shape))
