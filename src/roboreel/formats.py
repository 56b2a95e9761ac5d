"""Everything needed to add a dataset format.

A `Format` recognises a folder or a file, and opens it as `Reader`s. Views, mixtures, the frame
cache, remote storage and every command then work with it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from roboreel._core import limits
from roboreel._core.casting import cast
from roboreel._core.clip import Clip, FrameSpec
from roboreel._core.errors import LEAVE_OUT, DataError, UsageError, located, suggest
from roboreel._core.feature import Feature, value_names
from roboreel._core.notices import Notices, warn
from roboreel._core.optional import import_optional
from roboreel._formats.format import Format, Options, Overview, find_files
from roboreel._formats.registry import register
from roboreel._media.array_clips import ArrayClip, EncodedClip
from roboreel._media.depth import convert_depth
from roboreel._media.resize import as_array
from roboreel._media.stills import decode_still as decode_image
from roboreel._media.video_clip import VideoClip
from roboreel._source.extras import Examination, Problem
from roboreel._source.reader import DatasetInfo, Reader
from roboreel._storage.cache_home import digest
from roboreel._storage.documents import read_json
from roboreel._storage.files import File
from roboreel._storage.folders import Folder, natural_key
from roboreel._storage.lru import MemoryCache
from roboreel._storage.records import Record, remembered

if TYPE_CHECKING:
    from roboreel._core.settings import Settings

__all__ = [
    "LEAVE_OUT",
    "ArrayClip",
    "Clip",
    "DataError",
    "DatasetInfo",
    "EncodedClip",
    "Examination",
    "Feature",
    "File",
    "Folder",
    "Format",
    "FrameSpec",
    "MemoryCache",
    "Notices",
    "Options",
    "Overview",
    "Problem",
    "Reader",
    "Record",
    "Settings",
    "UsageError",
    "VideoClip",
    "as_array",
    "cast",
    "convert_depth",
    "decode_image",
    "digest",
    "find_files",
    "import_optional",
    "limits",
    "located",
    "natural_key",
    "read_json",
    "register",
    "remembered",
    "suggest",
    "value_names",
    "warn",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """`Settings` comes late, so that a format's `detect` does not wait for pydantic."""
        if name != "Settings":
            raise AttributeError(f"module 'roboreel.formats' has no attribute {name!r}")
        from roboreel._core.settings import Settings

        return Settings
