"""roboreel inspect"""

from __future__ import annotations

from typing import Annotated, Any

import typer

from roboreel._cli import options, terminal
from roboreel._cli.data import Data
from roboreel._core.errors import DataError, UsageError

_SHOWN = 8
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
    if data.is_unmapped():
        with terminal.progress("Indexing") as progress:
            described = inspection.describe_recordings(data.recordings(), progress)
        if mapping and described["mcap"] is None:
            raise DataError(f"{path}: {_NOTHING_USABLE}")
        if json:
            terminal.print_json({"mcap": described["mcap"]} if mapping else described)
        elif mapping:
            _print_mapping(described["mcap"])
        else:
            _print_topics(described)
        return
    if mapping:
        raise UsageError("--mapping is for MCAP recordings that have none yet.")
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
    terminal.say(f"{source['format']}: {counts}{lengths}, {source['fps']:g} fps")
    terminal.say(f"tasks: {_some([repr(task) for task in source['tasks']])}")
    terminal.say()
    rows = [
        (
            key,
            f["dtype"],
            f["shape"],
            _some([*(f["names"] or []), *filter(None, [f["codec"], f["unit"]])]),
        )
        for key, f in source["features"].items()
    ]
    terminal.table(["feature", "type", "shape", "details"], rows)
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


def _print_topics(found: dict[str, Any]) -> None:
    episodes = terminal.counted(episodes=found["episodes"])
    terminal.say(f"MCAP: {episodes}, {found['seconds']:,.1f} s", "bold")
    rows = [
        (
            name,
            f"{topic['type']} ({topic['encoding']})",
            topic["shape"] or "",
            f"{topic['rate']:.4g}" if topic["rate"] else "",
            f"{topic['count']:,}"
            + (f" in {topic['episodes']}" if 0 < topic["episodes"] < found["episodes"] else ""),
            ", ".join(
                f"{clock} {lead:+.3f} s" if lead else clock
                for clock, lead in topic["clocks"].items()
            ),
        )
        for name, topic in found["topics"].items()
    ]
    terminal.table(["topic", "type", "shape", "Hz", "count", "clocks"], rows, right=["Hz", "count"])
    if found["metadata"]:
        terminal.say(f"metadata: {_some(found['metadata'])}")
    for topic in found["topics"].values():
        if topic["problem"]:
            terminal.note(topic["problem"], "warning")
    terminal.say()
    if found["mcap"] is None:
        terminal.say(_NOTHING_USABLE)
    else:
        terminal.say("# To save this for -c: roboreel inspect PATH --mapping > mapping.yaml")
        _print_mapping(found["mcap"])


def _print_mapping(mapping: dict[str, Any]) -> None:
    import yaml

    terminal.say("# A guess from the names. Check it before you train.")
    if mapping.get("actions", ()) == mapping.get("states"):
        terminal.say("# No topic is named like a command, so the states stand in for the actions.")
    text = yaml.safe_dump({"mcap": mapping}, sort_keys=False, width=1000, default_flow_style=None)
    for line in text.splitlines():
        terminal.say(line)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more
