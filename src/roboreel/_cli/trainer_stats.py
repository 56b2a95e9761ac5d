"""roboreel stats --for"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import roboreel
from roboreel._cli import terminal
from roboreel._cli.outputs import output_file, output_folder
from roboreel._core.arguments import require_choice
from roboreel._core.errors import UsageError
from roboreel._formats.lerobot.writing.listing import STATS_PATH, json_bytes
from roboreel._source.source import Source
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import is_url
from roboreel._tools.stored_relative import find_relative
from roboreel._tools.stored_statistics import replace_stored, require_writable
from roboreel.compat import gr00t, openpi, openvla

Files = dict[str, dict[str, Any]]

_RELATIVE_PATH = "meta/relative_stats.json"
_POSE_NAME = re.compile(r"eef|pose|tcp|cartesian|effector|(?<![a-z])ee(?![a-z])", re.IGNORECASE)
_OPTIONS = {
    "openpi": ("chunk", "delta", "state", "action"),
    "gr00t": ("chunk", "keys", "poses"),
    "openvla": ("chunk", "state", "action"),
}


@dataclass(frozen=True)
class TrainerRequest:
    trainer: str
    chunk: int | None
    delta: str | None
    state: str | None
    action: str | None
    keys: list[str] | None
    poses: list[str] | None

    def __post_init__(self) -> None:
        require_choice("--for", self.trainer, _OPTIONS)
        for name, value in vars(self).items():
            if value is not None and name not in ("trainer", *_OPTIONS[self.trainer]):
                raise UsageError(f"--for {self.trainer} takes no --{name}.")

    def measure(self, source: Source, name: str) -> Files:
        """The trainer's files, by their paths."""
        state = self.state or _usual(source, "observation.state", "state")
        action = self.action or _usual(source, "action", "actions")
        if self.trainer == "openpi":
            mask = _parse_mask(self.delta)
            found = openpi.norm_stats(
                source, self.chunk or 50, delta_mask=mask, state=state, action=action
            )
            if not any(mask):
                terminal.note("These are of actions as stored. For DeltaActions, give --delta.")
            return {"norm_stats.json": found}
        if self.trainer == "openvla":
            proprio = state if self.state or state in source.features else None
            found = openvla.dataset_statistics(source, name, state=proprio, action=action)
            return {"dataset_statistics.json": found}
        if self.chunk is None:
            if self.keys or self.poses:
                raise UsageError("--keys and --poses name relative actions, so give --chunk.")
            return {STATS_PATH: gr00t.stats(source)}
        parts = {part: part for part in self.keys} if self.keys else None
        relative = gr00t.relative_stats(source, range(self.chunk), parts, poses=self.poses or ())
        _warn_of_poses({k: v for k, v in relative.items() if k not in (self.poses or ())})
        return {STATS_PATH: gr00t.stats(source), _RELATIVE_PATH: relative}


def run(
    request: TrainerRequest,
    source: Source,
    path: str,
    output: str | None,
    *,
    write: bool,
    absolute: bool,
    json: bool,
) -> None:
    place = Path(path) if is_url(path) else Path(os.path.abspath(os.path.expanduser(path)))
    is_in_place = request.trainer == "gr00t" and (_is_dataset(output, place) if output else write)
    if output and output.endswith(".json"):
        raise UsageError(f"--output takes a folder, not the file {output}. Leave out its name.")
    if write and output is None and is_url(path):
        raise UsageError(f"{path} is remote. Give --output a local folder.")
    if is_in_place:
        _require_replaceable(source, absolute=absolute)
    home = place if place.is_dir() else place.parent
    folder = output_folder(output or home) if write or output else None
    files = request.measure(source, _dataset_name(place))
    for name, document in files.items() if folder is not None else ():
        if is_in_place and name == STATS_PATH:  # LeRobot reads this file too, and needs more of it.
            replace_stored(require_writable(source), roboreel.statistics(source, keys=document))
        else:
            _write(Path(str(folder), name), document)
        terminal.note(f"Wrote {Path(str(folder), name)}.")
    relative = files.pop(_RELATIVE_PATH, None)
    (shown,) = files.values()
    if json:
        terminal.print_json(shown if relative is None else shown | {"relative_action": relative})
    else:
        names = ["mean", "std", "q01", "q99"]
        terminal.table(["feature", *names], _rows(shown, names), right=names)


def _dataset_name(place: Path) -> str:
    """TFDS keeps a dataset in a folder for each version."""
    if re.fullmatch(r"\d+\.\d+\.\d+", place.name):
        return place.parent.name
    return place.stem if place.is_file() else place.name


def _is_dataset(output: str, place: Path) -> bool:
    """Whether `output` is the measured dataset. Another one's meta/stats.json is not replaced."""
    folder = Path(output).expanduser()
    if not (folder / "meta/info.json").is_file():
        return False
    if not (place.is_dir() and folder.samefile(place)):
        raise UsageError(f"{output} is another dataset, whose statistics stay. Give a new folder.")
    return True


def _warn_of_poses(subtracted: dict[str, Any]) -> None:
    for name, found in subtracted.items():
        if _POSE_NAME.search(name) and len(found["mean"][0]) in (6, 9):
            terminal.note(
                f"The state is subtracted from {name}. If its ActionType is EEF, that is wrong:"
                f" give --poses {name}.",
                "warning",
            )


def _require_replaceable(source: Source, *, absolute: bool) -> None:
    try:
        reader = require_writable(source)
    except UsageError as error:
        raise UsageError(
            "GR00T's files go into one whole, local LeRobot dataset. For anything else, give"
            " --output a new folder."
        ) from error
    if not absolute and (relative := find_relative(reader)):
        raise UsageError(f"{relative}. GR00T needs absolute ones; --absolute replaces them.")


def _write(path: Path, document: dict[str, Any]) -> None:
    output_file(path)
    with writing(path, "An older file is unchanged."), replacing(path) as staged:
        staged.write_bytes(json_bytes(document, 2))


def _usual(source: Source, key: str, other: str) -> str:
    return other if key not in source.features and other in source.features else key


def _parse_mask(text: str | None) -> list[bool]:
    if text is None:
        return []
    if not re.fullmatch(r"-?\d{1,4}(,-?\d{1,4})*", runs := text.replace(" ", "")):
        raise UsageError(f"--delta takes the numbers of make_bool_mask, as 6,-1, not {text!r}.")
    return [run > 0 for run in map(int, runs.split(",")) for _ in range(abs(run))]


def _rows(document: dict[str, Any], names: list[str]) -> Iterator[list[str]]:
    for key, entry in document.items():
        if isinstance(entry, dict) and "mean" not in entry:
            yield from _rows(entry, names)
        elif isinstance(entry, dict):
            for place, row in enumerate(np.array([np.ravel(entry[name]) for name in names]).T):
                yield [f"{key}[{place}]", *(f"{value:.5g}" for value in row)]
