"""A config's processors, built and checked before any data is read."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from roboreel._model.errors import UsageError
from roboreel._model.notices import warn
from roboreel._schema.config import Config, Entry
from roboreel._schema.processor import Definition, Processor
from roboreel.transforms._base import KINDS, Kind


def make_processors(config: Config) -> dict[str, Processor]:
    """Not fitted yet. Everything that can be checked without the data is checked here."""
    processors: dict[str, Processor] = {}
    for entry in config.entries:
        settings = entry.settings
        _warn_of_future(entry)
        if entry.processing is None:
            _require_true_shapes(
                entry,
                {
                    kind: {p.key: p.raw_shape for p in getattr(settings.shape_meta, kind)}
                    for kind in KINDS
                },
            )
            continue
        known = (
            processors[entry.type].definition.shape_meta
            if entry.type in processors
            else entry.processing.shape_meta
        )
        ours = settings.shape_meta.outline()
        theirs = (known or settings.shape_meta).outline()
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise UsageError(
                f"{entry.where}.shape_meta differs from {entry.processing_where}.shape_meta in"
                f" {differing[0]}. Use one anchor for both."
            )
        steps = max(
            other.settings.action_size or 1 for other in config.entries if other.type == entry.type
        )
        if entry.type not in processors:
            processing = entry.processing.model_copy(update={"shape_meta": None})
            definition = Definition(
                shape_meta=settings.shape_meta,
                processing=processing,
                action_size=steps,
                obs_size=settings.obs_size,
                resize=settings.resize,
            )
            processors[entry.type] = Processor(
                definition,
                entry.processing_where,
                functools.partial(_require_true_shapes, entry),
            )
        if (settings.action_size or 1) != steps and entry.processing.use_stepwise_action_norm:
            raise UsageError(
                f"{entry.where}.action_size is {settings.action_size}, but stepwise statistics need"
                f" one for all of type {entry.type}."
            )
    return processors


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
