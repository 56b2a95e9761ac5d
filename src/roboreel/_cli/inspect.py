"""roboreel inspect"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._core.errors import DataError, UsageError, some

if TYPE_CHECKING:
    from roboreel._formats.format import Overview

_NOTHING_USABLE = "No topic here is a vector of numbers or a camera."


def inspect(
    path: options.DataPath,
    config: options.Config = None,
    join: options.Join = None,
    episodes: options.Episodes = None,
    overrides: options.Overrides = None,
    mapping: Annotated[
        bool, typer.Option("--mapping", help="Print the mapping alone, to save it for -c.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Show a dataset's features, or its topics with a mapping to start from."""
    from roboreel._tools import inspection

    data = Data(path, config, join, episodes, overrides)
    with terminal.progress("Indexing") as progress:
        overview = None if data.is_config else data.spec.overview(progress)
    if overview is not None:
        if mapping and overview.options is None:
            raise DataError(f"{path}: {_NOTHING_USABLE}")
        if json:
            terminal.print_json(overview.options if mapping else overview.facts)
        elif mapping:
            _print_mapping(overview)
        else:
            _print_overview(overview)
        return
    if mapping:
        raise UsageError(
            f"{path} opens as it is. --mapping is for MCAP, ROS bags and other data that have"
            " none yet. Leave it out to see the features."
        )
    sources = [inspection.describe_source(source) for source in data.sources()]
    if json:
        terminal.print_json(sources[0] if len(sources) == 1 else {"datasets": sources})
    else:
        for described in sources:
            _print_features(described)


def _print_features(source: dict[str, Any]) -> None:
    terminal.say(source["path"], "bold")
    lengths = " ({} to {} each)".format(*source["lengths"][::2]) if source["lengths"] else ""
    counts = terminal.counted(episodes=source["episodes"], frames=source["frames"])
    rate = f"{source['fps']:g} fps" if source["fps"] else "no stated rate (give fps with -c)"
    terminal.say(f"{source['format']}: {counts}{lengths}, {rate}")
    if in_force := source.get("options"):
        terminal.say("options: " + ", ".join(f"{name}={v}" for name, v in in_force.items()))
    for sentence in source.get("notes", ()):
        terminal.say(sentence)
    terminal.say(f"tasks: {some([repr(task) for task in source['tasks']])}")
    terminal.say()
    rows = [
        (
            key,
            f["dtype"],
            f["shape"],
            some([*(f["names"] or []), *filter(None, [f["codec"], f["unit"]])]),
        )
        for key, f in source["features"].items()
    ]
    terminal.table(["feature", "type", "shape", "details"], rows)
    if "parts" in source:
        terminal.say()
        parts = [
            (name, p["key"] + ("" if p["end"] is None else f"[{p['start']}:{p['end']}]"))
            for name, p in source["parts"].items()
        ]
        terminal.table(["part", "values"], parts)
    if "alignment" in source:
        terminal.say()
        terminal.say(
            f"{source['lock_step_episodes']} episodes are paired step for step, the others by time."
        )
        numbers = ["repeated", "skipped", "oldest (ms)"]
        aged = [
            (name, s["repeated"], s["skipped"], f"{s['oldest'] * 1e3:.1f}")
            for name, s in source["alignment"].items()
        ]
        terminal.table(["stream", *numbers], aged, right=numbers)
    terminal.say()


def _print_overview(overview: Overview) -> None:
    terminal.say(overview.title, "bold")
    terminal.table(overview.header, overview.rows, right=overview.numeric)
    for line in overview.notes:
        terminal.say(line)
    for sentence in overview.warnings:
        terminal.note(sentence, "warning")
    terminal.say()
    if overview.options is None:
        terminal.say(_NOTHING_USABLE)
    else:
        terminal.say("# To save this for -c: roboreel inspect PATH --mapping > mapping.yaml")
        _print_mapping(overview)


def _print_mapping(overview: Overview) -> None:
    import yaml

    for sentence in ("A guess from the names. Check it before you train.", *overview.comments):
        terminal.say(f"# {sentence}")
    text = yaml.safe_dump(overview.options, sort_keys=False, width=1000, default_flow_style=None)
    for line in text.splitlines():
        terminal.say(line)
