"""A config's processors, built and checked before any data is read."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping

from roboreel._config.config import Config
from roboreel._config.entries import Entry
from roboreel._config.pipeline import Definition, EmbodimentPipeline
from roboreel._config.sections import ShapeMeta
from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import warn
from roboreel.transforms._base import KINDS, Kind

_USUAL_CAMERAS = ("exterior", "wrist_left", "wrist_right")


def make_pipelines(config: Config) -> dict[str, EmbodimentPipeline]:
    """Not fitted yet. Everything that can be checked without the data is checked here."""
    by_type: dict[str, list[Entry]] = defaultdict(list)
    for entry in config.entries:
        _warn_of_future(entry)
        _warn_of_stray_sizes(entry, config)
        if entry.processing is None:
            meta = entry.settings.shape_meta
            _require_true_shapes(
                entry, {kind: {p.key: p.raw_shape for p in getattr(meta, kind)} for kind in KINDS}
            )
        else:
            by_type[entry.type].append(entry)
    return {name: _make_pipeline(entries) for name, entries in by_type.items()}


def _make_pipeline(entries: list[Entry]) -> EmbodimentPipeline:
    """For the entries of one embodiment type."""
    first, *others = entries
    settings, processing = first.settings, first.processing
    assert processing is not None
    if processing.shape_meta is not None:
        _require_same_outline(first, processing.shape_meta, first.processing_where)
    for entry in others:
        _require_same_outline(entry, settings.shape_meta, first.where)
        _require_same_inputs(entry, first)
    sizes = {entry.settings.action_size or 1 for entry in entries}
    if len(sizes) > 1 and processing.use_stepwise_action_norm:
        raise UsageError(
            f"{first.where}.action_size: type {first.type} has {sorted(sizes)}, but stepwise"
            " statistics need one for all."
        )
    definition = Definition(
        shape_meta=settings.shape_meta,
        processing=processing.model_copy(update={"shape_meta": None}),
        action_size=max(sizes),
        obs_size=settings.obs_size,
        resize=settings.resize,
    )
    return EmbodimentPipeline(
        definition, first.processing_where, functools.partial(_require_true_shapes, first)
    )


def _require_same_outline(entry: Entry, other: ShapeMeta, where: str) -> None:
    ours, theirs = entry.settings.shape_meta.outline(), other.outline()
    if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
        raise UsageError(
            f"{entry.where}.shape_meta differs from {where}.shape_meta in {differing[0]}. Use one"
            " anchor for both."
        )


def _require_same_inputs(entry: Entry, first: Entry) -> None:
    """A processor has one set of camera slots, and reads a live observation in one way."""
    ours, theirs = entry.settings, first.settings
    slots = [{image.key: image.slot for image in each.shape_meta.images} for each in (ours, theirs)]
    if slots[0] != slots[1]:
        raise UsageError(
            f"{entry.where}.shape_meta gives its images the camera types {slots[0]}, but"
            f" {first.name} {slots[1]}. Key them alike, or give it an embodiment_type of its own."
        )
    live = [
        (
            [(part.slices, part.one_minus) for part in each.shape_meta.state],
            each.resize,
            each.obs_size,
        )
        for each in (ours, theirs)
    ]
    if live[0] != live[1]:
        warn(
            f"{entry.where} differs from {first.name} in its state columns, resize or obs_size."
            f" They share a processor, which takes a live observation as {first.name} does."
        )


def _warn_of_stray_sizes(entry: Entry, config: Config) -> None:
    known = {image.slot for each in config.entries for image in each.settings.shape_meta.images}
    sizes = entry.processing and entry.processing.camera_size_config
    for name in sorted(set(sizes or ()) - known - set(_USUAL_CAMERAS)):
        warn(
            f"{entry.processing_where}.camera_size_config: there is no camera type {name!r}."
            f" {suggest(name, known)}"
        )


def _require_true_shapes(entry: Entry, widths: Mapping[Kind, Mapping[str, int]]) -> None:
    for kind in KINDS:
        for number, part in enumerate(getattr(entry.settings.shape_meta, kind)):
            if (width := widths[kind].get(part.key, part.shape)) != part.shape:
                raise UsageError(
                    f"{entry.where}.shape_meta.{kind}[{number}] (part {part.key!r}): shape is"
                    f" {part.shape}, but raw_shape {part.raw_shape} gives {width} values after the"
                    f" transforms. Write shape: {width}."
                )


def _warn_of_future(entry: Entry) -> None:
    for kind in ("state", "images"):
        for number, part in enumerate(getattr(entry.settings.shape_meta, kind)):
            if part.time_offset > 0:
                warn(
                    f"{entry.where}.shape_meta.{kind}[{number}] (part {part.key!r}): time_offset "
                    f"{part.time_offset} reads the future, which a deployed policy cannot see."
                )
