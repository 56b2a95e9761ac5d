"""roboreel cache"""

from __future__ import annotations

import time
from typing import Annotated

import typer
from rich import filesize

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._cli.outputs import output_folder
from roboreel._core.arguments import require_path
from roboreel._core.errors import UsageError

app = typer.Typer(help="List, warm or clear the frame cache.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _default(context: typer.Context, json: options.Json = False) -> None:
    if context.invoked_subcommand is None:
        show(json)
    elif json:
        raise UsageError('--json goes after the command: "roboreel cache list --json".')


@app.command("list")
def show(json: options.Json = False) -> None:
    """Show what the cache holds."""
    from roboreel._tools.caching import describe_cache

    cache = describe_cache()
    if json:
        terminal.print_json(cache)
        return
    used, budget = (filesize.decimal(cache[name]) for name in ("bytes", "budget"))
    terminal.say(f"{cache['folder']}: {used} of {budget}")
    rows = [
        (
            entry["dataset"],
            entry["pictures"],
            filesize.decimal(entry["bytes"]),
            (
                "in use"
                if entry["in_use"]
                else time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["last_used"]))
            ),
        )
        for entry in cache["datasets"]
    ]
    if rows:
        terminal.table(["dataset", "images", "size", "last used"], rows, right=["size"])


@app.command(cls=options.Command)
def warm(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    overrides: options.Overrides = None,
    image_size: options.ImageSize = "full",
    resize: options.Resize = "stretch",
) -> None:
    """Decode a dataset into the cache, at the size that you will train on."""
    from roboreel._tools.caching import describe_cache, warm_cache

    cache = describe_cache()
    output_folder(cache["folder"])
    if not cache["budget"]:
        raise UsageError(f"The cache in {cache['folder']} has no room. Raise ROBOREEL_CACHE_SIZE.")
    dataset = Data(path, config, join, episodes, overrides).dataset(None, image_size, resize)
    with terminal.progress("Decoding") as progress:
        warm_cache(dataset, progress)
    terminal.say(f"Read {len(dataset):,} samples through the cache.")


@app.command()
def clear(
    path: Annotated[str | None, typer.Argument(help="Only this dataset's frames.")] = None,
) -> None:
    """Empty the cache. Frames that a running program uses stay."""
    from roboreel._tools.caching import clear_cache

    cleared = clear_cache(None if path is None else require_path("PATH", path))
    for entry in cleared.in_use:
        terminal.note(f"{entry.dataset} ({entry.images}) is in use, and stays.", "warning")
    if path is not None and not cleared.freed and not cleared.in_use:
        terminal.note(f'The cache has no frames of {path}. "roboreel cache" lists what it has.')
    terminal.say(f"Freed {filesize.decimal(cleared.freed)}.")
