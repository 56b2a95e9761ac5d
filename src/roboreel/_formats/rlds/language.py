"""The task of each step, from the field that holds the language."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._formats.arrays.keys import LANGUAGE
from roboreel._formats.rlds import known, tensors
from roboreel._formats.rlds.catalog import Catalog
from roboreel._formats.rlds.options import named
from roboreel._formats.rlds.schema import STEPS, Field
from roboreel._formats.rlds.shard import Shard
from roboreel.formats import DataError, Record, remembered


def language_field(dataset: str, fields: Sequence[Field], wanted: str | None) -> Field | None:
    """One within the steps goes before one of the episode."""
    texts = [
        field
        for field in fields
        if (field.dtype == "string" and set(field.dimensions) <= {1})
        or known.spells_with_integers(dataset, field.path)
    ]
    if wanted is not None:
        return named("task", wanted, texts)
    ranked = [
        ((not field.path.startswith(STEPS), LANGUAGE.index(last), field.path.count("/")), field)
        for field in texts
        if (last := field.path.rpartition("/")[2]) in LANGUAGE
    ]
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


class Tasks:
    """
    Attributes:
        texts: By `task_index`, in the order in which they first appear.
    """

    def __init__(self, catalog: Catalog, field: Field | None) -> None:
        by_shard = {shard: _runs_of(shard, field) for shard in catalog.shards}
        numbers: dict[str, int] = {}
        runs, self._faults = [], {}
        for episode in range(len(catalog.lengths)):
            shard, record = catalog.find(episode)
            found = by_shard[shard][record] if catalog.lengths[episode] else []
            if isinstance(found, dict):
                self._faults[episode], found = found, []
            runs.append([(numbers.setdefault(text, len(numbers)), n) for text, n in found])
        self.texts = dict(enumerate(numbers))
        self._starts = np.cumsum([0, *map(len, runs)])
        self._runs = np.array(list(itertools.chain(*runs)), np.int64).reshape(-1, 2)

    def indices(self, episode: int) -> tensors.Array:
        if fault := self._faults.get(episode):
            raise DataError(**fault)
        runs = self._runs[self._starts[episode] : self._starts[episode + 1]]
        return np.repeat(runs[:, 0], runs[:, 1])


def _runs_of(shard: Shard, field: Field | None) -> list[Any]:
    """For each record, its texts with the steps that each lasts, or else its fault."""
    if field is None:
        return [[("", steps)] for steps in shard.lengths.tolist()]

    def read() -> Record:
        return Record([_runs(shard, field, record) for record in range(len(shard.lengths))], {})

    return list(remembered(f"RLDS {field.path} of {shard.file.path}", shard.version, read).facts)


def _runs(shard: Shard, field: Field, record: int) -> Any:
    steps, stored = int(shard.lengths[record]), shard.stored(field, record)
    if stored is None:
        return [("", steps)]
    try:
        values = tensors.flat(field, stored["values"])
        if field.dtype != "string":
            rows = tensors.shaped(values, [steps, field.width]).astype(np.uint8)
            texts = [row[row != 0].tobytes().decode(errors="replace") for row in rows]
        elif field.path.startswith(STEPS):
            texts = tensors.shaped(values, [steps]).tolist()
        else:
            return [(tensors.shaped(values, [1])[0], steps)]
    except DataError as error:
        return {"message": f"{field.path}: {error.problem}", "code": error.code}
    return [(text, len(list(run))) for text, run in itertools.groupby(texts)]
