"""Relative action statistics, carried over into a converted dataset."""

from __future__ import annotations

import logging
from pathlib import Path

from roboreel._core.notices import warn
from roboreel._formats.lerobot.writing.listing import STATS_PATH, json_bytes, stats_as_lists
from roboreel._formats.messages.mapping import ACTION
from roboreel._source.source import Source
from roboreel._storage.documents import read_json
from roboreel._storage.durable import replacing
from roboreel._storage.files import File
from roboreel._tools.relative_actions import can_subtract
from roboreel._tools.stored_relative import stored_relative

log = logging.getLogger("roboreel")


def carry_relative_statistics(source: Source, root: Path) -> None:
    """A whole dataset's are copied. Those of a part or a merge are measured in the same way."""
    members = list(stored_relative(source).values()) if ACTION in source.features else []
    if (first := next(filter(None, members), None)) is None:
        return
    is_alike = all(each and each.definition == first.definition for each in members)
    if not is_alike or not can_subtract(source):
        why = "the state is left out" if is_alike else "not every source has the same kind"
        warn(f"{first}, but {why}. {root / STATS_PATH} describes absolute actions.")
        return
    is_whole = (
        len(members) == 1
        and not source.edits()
        and source.num_frames == first.dataset.info.lengths.sum()
    )
    entry = (
        {ACTION: first.entry}
        if is_whole
        else stats_as_lists({ACTION: first.definition.measure(source)})
    )
    written = read_json(File.at(str(root / STATS_PATH)))
    with replacing(root / STATS_PATH) as staged:
        staged.write_bytes(json_bytes(written | entry, 4))
    log.info("%s. So does %s.", first, root / STATS_PATH)
