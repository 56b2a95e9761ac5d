"""The meta/modality.json of a converted dataset."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from roboreel._core.errors import DataError
from roboreel._core.notices import warn
from roboreel._formats.lerobot.modality import MODALITY_PATH, modality_document, named_parts
from roboreel._formats.lerobot.writing.listing import json_bytes
from roboreel._source.reader import Reader
from roboreel._source.source import Source
from roboreel._source.tasks import is_relabelled
from roboreel._storage.durable import replacing


def write_modality(source: Source, datasets: Sequence[Reader], root: Path) -> None:
    """A copied file stays as it is, unless the conversion has changed what it describes."""
    path = root / MODALITY_PATH
    if path.exists():
        keeps_all = all(each.info.features.items() <= source.features.items() for each in datasets)
        if keeps_all and not is_relabelled(source):
            return
        try:
            if all(named_parts(Source(each)) == named_parts(source) for each in datasets):
                return
        except DataError as error:
            warn(f"{error} {MODALITY_PATH} is copied as it is.")
            return
    with replacing(path) as staged:
        staged.write_bytes(json_bytes(modality_document(named_parts(source)), 4))
