"""What a dataset holds, as plain values for `roboreel inspect`."""

from __future__ import annotations

from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._core.feature import flat_names
from roboreel._core.notices import warn
from roboreel._formats.lerobot.modality import modality_file, named_parts
from roboreel._source.reader import Reader
from roboreel._source.source import Source


def describe_source(source: Source) -> dict[str, Any]:
    origins = [source.origin(position) for position in range(len(source.episodes))]
    first = origins[0][0] if origins else source.reader
    own = first.describe([inner for reader, inner in origins if reader is first])
    features = {
        key: {
            "dtype": f.dtype,
            "shape": list(f.shape),
            "unit": f.unit,
            "codec": f.info.get("video.codec"),
        }
        | {"names": None if f.is_camera else flat_names(f.names) or None}
        for key, f in source.features.items()
    }
    described = {
        "path": source.name,
        "format": own.get("format", ""),
        "fps": source.reader.info.fps,
        "episodes": len(source.episodes),
        "frames": source.num_frames,
        "lengths": [int(f(source.lengths)) for f in (np.min, np.median, np.max)] if origins else [],
        "tasks": [text for _, text in sorted(source.tasks.items())],
        "features": features,
    }
    described |= _stated_parts(source, first)
    return described | {name: value for name, value in own.items() if name not in described}


def _stated_parts(source: Source, reader: Reader) -> dict[str, Any]:
    if modality_file(reader) is None:
        return {}
    try:
        return {"parts": {name: part._asdict() for name, part in named_parts(source).items()}}
    except DataError as error:
        warn(str(error))
        return {}
