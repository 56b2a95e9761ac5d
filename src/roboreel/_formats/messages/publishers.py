"""Which messages of a shared topic speak for each of a vector's names."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._formats.messages.runs import Run
from roboreel._formats.messages.topic import Topic

_Names = frozenset[str]


def by_publisher(
    topic: Topic, runs: list[Run], names: list[str], note: Callable[[str], None] | None
) -> list[tuple[list[int], list[Run]]]:
    """The places in `names` that always come together, each with the runs that have them.

    Empty if publishers do not explain the runs, as when a joint is missing from some point on.
    """
    publishers: dict[_Names, list[Run]] = defaultdict(list)
    for run in runs:
        publishers[frozenset(names).intersection(run.shape.labels or ())].append(run)
    parts: dict[tuple[_Names, ...], list[int]] = defaultdict(list)
    for column, name in enumerate(names):
        parts[tuple(each for each in publishers if name in each)].append(column)
    if () in parts or frozenset() in publishers:
        return []
    if shared := [senders for senders in parts if len(senders) > 1]:
        times = {
            each: np.concatenate([topic.log_times[run.messages] for run in own])
            for each, own in publishers.items()
        }
        pairs = (pair for senders in shared for pair in itertools.permutations(senders, 2))
        if not all(_speaks_during(times[one], times[other]) for one, other in pairs):
            return []
        if note is not None:
            doubled = [names[column] for senders in shared for column in parts[senders]]
            note(f"has {doubled} from several publishers. All are read, so check that they agree.")
    return [
        (columns, [run for each in senders for run in publishers[each]])
        for senders, columns in parts.items()
    ]


def _speaks_during(times: Ints, others: Ints) -> bool:
    return bool(((times > others.min()) & (times < others.max())).any())
