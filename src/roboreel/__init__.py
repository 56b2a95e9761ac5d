"""Robot recordings to training batches: read in place, exactly shuffled, never silently wrong.

The examples in docstrings read the data that `roboreel demo --keep demo` records. They assume
`import numpy as np`, `import roboreel` and `from roboreel import transforms as T`.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roboreel import formats, mcap, ray, transforms
    from roboreel._config.loading import from_config
    from roboreel._config.processor import Processor
    from roboreel._core.errors import DataError, RoboreelError, UsageError, WriteError
    from roboreel._core.feature import Feature
    from roboreel._core.notices import RoboreelWarning
    from roboreel._formats.lerobot.modality import Part, named_parts
    from roboreel._formats.opening import open
    from roboreel._media.resize import resize
    from roboreel._sampling.dataset import Dataset
    from roboreel._sampling.loader import Loader
    from roboreel._sampling.mixture import Mixture
    from roboreel._sampling.sampler import Sampler
    from roboreel._source.concatenation import concatenate
    from roboreel._source.source import Episode, Source
    from roboreel._statistics.api import statistics
    from roboreel._tools.check.targets import check
    from roboreel._tools.convert.api import convert
    from roboreel._tools.writing.writer import Writer

__version__ = "0.2.0"

__all__ = [
    "DataError",
    "Dataset",
    "Episode",
    "Feature",
    "Loader",
    "Mixture",
    "Part",
    "Processor",
    "RoboreelError",
    "RoboreelWarning",
    "Sampler",
    "Source",
    "UsageError",
    "WriteError",
    "Writer",
    "check",
    "concatenate",
    "convert",
    "formats",
    "from_config",
    "mcap",
    "named_parts",
    "open",
    "ray",
    "resize",
    "statistics",
    "transforms",
]

# Names are imported on first use, which keeps `import roboreel` and `roboreel --help` quick.
_HOMES = {
    "DataError": "_core.errors",
    "Dataset": "_sampling.dataset",
    "Episode": "_source.episode",
    "Feature": "_core.feature",
    "Loader": "_sampling.loader",
    "Mixture": "_sampling.mixture",
    "Part": "_formats.lerobot.modality",
    "Processor": "_config.processor",
    "RoboreelError": "_core.errors",
    "RoboreelWarning": "_core.notices",
    "Sampler": "_sampling.sampler",
    "Source": "_source.source",
    "UsageError": "_core.errors",
    "WriteError": "_core.errors",
    "Writer": "_tools.writing.writer",
    "check": "_tools.check.targets",
    "concatenate": "_source.concatenation",
    "convert": "_tools.convert.api",
    "from_config": "_config.loading",
    "named_parts": "_formats.lerobot.modality",
    "open": "_formats.opening",
    "resize": "_media.resize",
    "statistics": "_statistics.api",
}
_MODULES = ("formats", "mcap", "ray", "transforms")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"roboreel.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'roboreel' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"roboreel.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
