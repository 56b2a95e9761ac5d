"""GalaxeaVLA's task files, which choose a data file and lay `model.processor` over it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from roboreel._config.composition import compose, merged
from roboreel._config.interpolation import Document, beside
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn

MODEL_ONLY = re.compile(
    r"(.*tokenizer.*|samples_builder.*|vlm_.*|(.*_)?cot(_.*)?|.*_token_(id|index)|max_text_tokens"
    r"|num_(input|output)_cameras|num_input_images|num_obs_steps|drop_high_level_prob|hardcode_.*"
    r"|discrete_action|allow_emb_target_override|future_task_offset|_convert_|_recursive_)"
)
"""Keys of a dataset or a processor that say nothing about loading data."""
_OF_THE_RUN = ("seed", "dataset_stats")


class Task(NamedTuple):
    """`top` is what a data file would hold, and `base` the file that its paths are beside."""

    top: dict[str, Any]
    base: str
    overrides: dict[str, Any]
    """Those of the data, by their keys in `top`."""


def is_task(top: dict[str, Any]) -> bool:
    """Also the whole config that Hydra saves for a run, which has no `defaults` left."""
    data = top.get("data")
    return "defaults" in top or (isinstance(data, dict) and "embodiment_datasets" in data)


def read_task(path: str, overrides: Iterable[tuple[str, Any]]) -> Task:
    values, files = compose(Path(path))
    if not isinstance(values.get("data"), dict):
        raise UsageError(
            f'{path} chooses no data. Add "- override /data: NAME" to its defaults, or give a'
            " data file."
        )
    pairs = [
        (key if key.partition(".")[0] in (*values, "model", "seed") else f"data.{key}", value)
        for key, value in overrides
    ]
    base = str(files.get("data", path))
    document = Document(path, values, pairs, also_beside=base)
    top = document.get("data")
    if not isinstance(top, dict):
        raise UsageError(f"{path}: data should be a mapping, but is {top!r:.80}.")
    top |= {key: document.get(key) for key in _OF_THE_RUN if key in document.keys()}  # noqa: SIM118
    if _class_of(top) == "MixtureLerobotDataset":  # That class's default is not ours.
        top.setdefault("use_weight_for_sampling", False)
    _lay_over(top, _model_processor(document))
    _warn_of_statistics(document, top, path)
    own = {key.removeprefix("data."): value for key, value in pairs if key.startswith("data.")}
    return Task(top, base, own)


def tasks_beside(data_file: str) -> Iterator[str]:
    """The files of the `task` group that may choose this one, since they hold its name."""
    path = Path(data_file)
    for folder in path.parents[:3]:
        if folder.name == "data":
            name = re.compile(rb"\b" + re.escape(os.fsencode(path.stem)) + rb"\b")
            for task in sorted(folder.parent.glob("task/**/*.yaml")):
                if os.access(task, os.R_OK) and task.is_file() and name.search(task.read_bytes()):
                    yield str(task)


def _model_processor(document: Document) -> dict[str, Any]:
    """The model's own keys stay unresolved, since some ask for code to be run."""
    return {
        key: None if MODEL_ONLY.fullmatch(str(key)) else document.get("model", "processor", key)
        for key in document.keys("model", "processor")
    }


def _lay_over(top: dict[str, Any], processor: dict[str, Any]) -> None:
    if not processor:
        return
    if isinstance(listed := top.get("processors"), dict) and listed:
        top["processors"] = {name: _overlaid(each, processor) for name, each in listed.items()}
    elif not listed:
        top |= {"processors": None, "processor": _overlaid(top.get("processor") or {}, processor)}


def _overlaid(own: Any, processor: dict[str, Any]) -> Any:
    """A merger is replaced whole, and so is a filter of another class."""
    if not isinstance(own, dict):
        return own
    replaced = {"action_state_merger"}
    if _class_of(processor.get("action_filter")) not in ("", _class_of(own.get("action_filter"))):
        replaced.add("action_filter")
    return merged(own, processor) | {key: processor[key] for key in replaced & processor.keys()}


def _class_of(entry: Any) -> str:
    return str(entry.get("_target_", "")).rpartition(".")[2] if isinstance(entry, dict) else ""


def _warn_of_statistics(document: Document, top: dict[str, Any], path: str) -> None:
    stored = document.written("datastatics_path")
    found = beside(path, stored) if isinstance(stored, str) else ""
    if "dataset_stats" not in top and os.path.isfile(found):
        warn(
            f"{path}: datastatics_path is not read, and statistics are measured anew. To use that"
            f" file, override dataset_stats={found}."
        )
