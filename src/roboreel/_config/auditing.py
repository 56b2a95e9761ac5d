"""What a fitted processor should know of its training data, worked out once and then cached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from xxhash import xxh3_128

from roboreel._config.embodiment import EmbodimentDataset
from roboreel._config.pipeline import EmbodimentPipeline
from roboreel._core.arrays import Ints
from roboreel._core.notices import warn
from roboreel._sampling.batches import Request
from roboreel._storage.cache_home import digest
from roboreel._storage.records import Record, remembered

_SAMPLES_AT_ONCE = 4096


def data_digest(members: Sequence[EmbodimentDataset]) -> str:
    """The same for the same recorded actions and states, wherever they lie and in any order."""

    return digest(sorted(map(_content, members)))


def _content(member: EmbodimentDataset) -> str:
    def measure() -> Record:
        content = xxh3_128()
        for rows in _blocks(member):
            for key in member.recorded_keys:
                content.update(member.dataset.take(key, rows, None)[0].astype("<f8").data)
        return Record(content.hexdigest(), {})

    if (version := member.dataset.version()) is None:
        return str(measure().facts)
    return str(remembered(digest("content", version), "1", measure).facts)


def warn_of_clamped_targets(
    name: str, pipeline: EmbodimentPipeline, members: Sequence[EmbodimentDataset]
) -> None:
    limit, normalizers = pipeline.definition.processing.norm_clip, pipeline.numbers.normalizers

    def count() -> Record:
        parts, steps, total = set[str](), 0, 0
        for member in members:
            for rows in _blocks(member):
                found = member.numbers(Request.of(rows))
                is_target = ~np.asarray(found["action"].is_pad)
                changed = {
                    key: each.clamps(found[f"action/{key}"].values).any(axis=-1) & is_target
                    for key, each in normalizers["action"].items()
                }
                parts |= {key for key, flags in changed.items() if flags.any()}
                steps += int(np.any(list(changed.values()), axis=0).sum())
                total += int(is_target.sum())
        return Record([steps, total, sorted(parts)], {})

    versions = [member.version() for member in members]
    key = digest("clamped", versions, pipeline.definition.model_dump_json())
    steps, total, parts = (count() if None in versions else remembered(key, "1", count)).facts
    if steps:
        warn(
            f"Normalisation clamps {steps:,} of the {total:,} action targets of {name}"
            f" ({steps / total:.2%}) to ±{limit:g}, in {', '.join(parts)}. A policy cannot learn"
            " those. Raise norm_clip, or set it to null."
        )


def _blocks(member: EmbodimentDataset) -> Iterator[Ints]:
    for start in range(0, len(member), _SAMPLES_AT_ONCE):
        yield np.arange(start, min(start + _SAMPLES_AT_ONCE, len(member)))
