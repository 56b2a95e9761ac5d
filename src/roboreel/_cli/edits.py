"""The flags of `convert` that edit a dataset on its way."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from roboreel._cli import options
from roboreel._core.errors import UsageError

_PANEL = "Edits, in this order"


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_PANEL)


Where = Annotated[
    list[str] | None,
    _option("CONDITION", "Only such episodes, as in 'next.success and length > 50'."),
]
TrimIdle = Annotated[
    str | None, _option("KEY", "Cut off the ends in which this feature, say action, is still.")
]
MaxPause = Annotated[
    float | None, _option("SECONDS", "With --trim-idle, cut out longer pauses too.")
]
Fps = Annotated[
    float | None, _option("RATE", "Take the nearest steps. Delta actions also need --deltas.")
]
Deltas = Annotated[
    list[str] | None,
    _option("KEY[=LIST]", "A feature of changes, which --fps sums: action, or action=0-5."),
]
Rename = Annotated[list[str] | None, _option("OLD=NEW", "Give a feature another key.")]
Task = Annotated[
    list[str] | None, _option("[OLD=]NEW", "Reword a task, or give all episodes this one.")
]


def edits_of(
    where: list[str] | None,
    trim_idle: str | None,
    max_pause: float | None,
    fps: float | None,
    deltas: list[str] | None,
    rename: list[str] | None,
    task: list[str] | None,
) -> tuple[dict[str, Any], ...]:
    """The flags as an `edits:` list."""
    summed = {
        key.strip(): options.add_episodes([places]) or None
        for key, _, places in (text.partition("=") for text in deltas or ())
    }
    if max_pause is not None and trim_idle is None:
        raise UsageError("--max-pause goes with --trim-idle.")
    if summed and fps is None and trim_idle not in summed:
        raise UsageError("--deltas goes with --fps, or with --trim-idle of the same feature.")
    edits: list[dict[str, Any]] = [{"filter": condition} for condition in where or ()]
    if trim_idle is not None:
        own = trim_idle in summed and (summed[trim_idle] or True)
        edits.append({"trim_idle": {"key": trim_idle, "max_pause": max_pause, "deltas": own}})
    if fps is not None:
        edits.append({"resample": {"fps": fps, "deltas": summed}})
    if rename:
        edits.append({"rename": _pairs("--rename", options.parse_names(rename) or [""])})
    if task:
        is_for_all = len(task) == 1 and "=" not in task[0]
        edits.append({"relabel": task[0] if is_for_all else _pairs("--task", task)})
    return tuple(edits)


def _pairs(flag: str, given: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        old, equals, new = map(str.strip, text.partition("="))
        if not equals:
            raise UsageError(f"{flag} is written as OLD=NEW here, not {text!r}.")
        if pairs.setdefault(old, new) != new:
            raise UsageError(f"{flag} turns {old!r} into {pairs[old]!r} and {new!r}. Keep one.")
    return pairs
