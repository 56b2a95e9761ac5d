"""Robot recordings to training batches: read in place, exactly shuffled, never silently wrong."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roboreel import mcap, ray, transforms
    from roboreel._formats.opening import open
    from roboreel._media.resize import resize
    from roboreel._model.errors import DataError, RoboreelError, UsageError, WriteError
    from roboreel._model.feature import Feature
    from roboreel._model.notices import RoboreelWarning
    from roboreel._model.source import Episode, Source
    from roboreel._sampling.dataset import Dataset
    from roboreel._sampling.loader import Loader
    from roboreel._sampling.mixture import Mixture
    from roboreel._sampling.sampler import Sampler
    from roboreel._schema.loading import from_config
    from roboreel._schema.processor import Processor
    from roboreel._statistics.api import statistics
    from roboreel._tools.writing.writer import Writer

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "Dataset",
    "Episode",
    "Feature",
    "Loader",
    "Mixture",
    "Processor",
    "RoboreelError",
    "RoboreelWarning",
    "Sampler",
    "Source",
    "UsageError",
    "WriteError",
    "Writer",
    "from_config",
    "mcap",
    "open",
    "ray",
    "resize",
    "statistics",
    "transforms",
]

# Names are imported on first use, which keeps `import roboreel` and `roboreel --help` quick.
_HOMES = {
    "DataError": "_model.errors",
    "Dataset": "_sampling.dataset",
    "Episode": "_model.source",
    "Feature": "_model.feature",
    "Loader": "_sampling.loader",
    "Mixture": "_sampling.mixture",
    "Processor": "_schema.processor",
    "RoboreelError": "_model.errors",
    "RoboreelWarning": "_model.notices",
    "Sampler": "_sampling.sampler",
    "Source": "_model.source",
    "UsageError": "_model.errors",
    "WriteError": "_model.errors",
    "Writer": "_tools.writing.writer",
    "from_config": "_schema.loading",
    "open": "_formats.opening",
    "resize": "_media.resize",
    "statistics": "_statistics.api",
}
_MODULES = ("mcap", "ray", "transforms")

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
