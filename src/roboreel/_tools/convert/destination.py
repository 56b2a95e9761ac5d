"""A conversion's folder: whether it may be written, and the note by which a later run goes on."""

from __future__ import annotations

import contextlib
import dataclasses
from pathlib import Path

from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import without_warnings
from roboreel._formats.lerobot.info import INFO_PATH, UNFINISHED
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.lerobot.writing.layout import Layout
from roboreel._formats.lerobot.writing.ownership import first_content
from roboreel._source.source import Source
from roboreel._storage.cache_home import digest
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import without_change_times
from roboreel._storage.folders import Folder
from roboreel._storage.spelling import spelled
from roboreel._tools.convert.options import Conversion

_FIRST_OPTIONS = (
    "sources version mcap join on_mismatch episodes drop splits keys drop_keys codec crf"
    " keyframe_interval image_size resize"
)


@dataclasses.dataclass(frozen=True)
class ResumeMarker:
    """A run may go on from another with the same options, whose written episodes are its first.

    Attributes:
        episodes: For each its version, and a digest of its content that outlasts a chmod. Release
            0.1 noted only the former. An episode is the same if either is.
    """

    options: str
    episodes: list[str]

    @staticmethod
    def of(conversion: Conversion, source: Source, layout: Layout) -> ResumeMarker:
        options = dataclasses.replace(
            conversion, sources="", mcap=None, join=None, episodes=None, drop=(), splits=None
        )
        asked = spelled(options, "Conversion", _FIRST_OPTIONS)
        features = {
            key: spelled(feature, "Feature", "dtype shape names unit")
            for key, feature in layout.features.items()
        }
        return ResumeMarker(
            digest(asked, source.name, features, sorted(source.tasks.items())),
            [_identity(source, position) for position in range(len(source.episodes))],
        )

    def note_in(self, folder: Path) -> None:
        with writing(folder), replacing(folder / UNFINISHED) as staged:
            staged.write_text("\n".join([self.options, *self.episodes]))

    def continues(self, folder: Path) -> bool:
        options, *episodes = (folder / UNFINISHED).read_text(errors="replace").split("\n")
        if options != self.options or episodes == self.episodes:
            return options == self.options
        written = _episodes_in(folder)
        then, now = episodes[:written], self.episodes[:written]
        return len(then) == len(now) and all(
            set(one.split()) & set(other.split()) for one, other in zip(then, now, strict=True)
        )


def require_free(folder: Path, source: Source, marker: ResumeMarker) -> None:
    for root in source.roots:
        if folder.resolve().is_relative_to(Path(root).resolve()):
            raise UsageError(
                f"{folder} is inside the source {root}, which is never changed."
                " Give another folder."
            )
    if (folder / UNFINISHED).exists():
        if not marker.continues(folder):
            raise UsageError(
                f"{folder} holds an unfinished conversion of other episodes or with other options. "
                "Repeat its command. If a source file has changed since, delete the folder to"
                " start anew."
            )
    elif folder.exists() and (not folder.is_dir() or first_content(folder)):
        raise UsageError(f"{folder} is not empty, and convert never overwrites. Give a new folder.")


def _identity(source: Source, position: int) -> str:
    digests = []
    if version := source.version([position]):
        origin, inner = source.origin(position)
        digests.append(digest([version, *origin.extras().video_versions(inner)]))
    with contextlib.suppress(DataError):  # It recurs when the episode is converted.
        digests.append(_content(source, position))
    return " ".join(digests)


def _content(source: Source, position: int) -> str:
    """Of an episode's numbers, and of which frames of which clips it has."""
    columns = source.read([position], [k for k, f in source.features.items() if not f.is_camera])
    clips = [source.clip_frames(key, position) for key in source.camera_keys]
    return digest(
        [each.tolist() if each.dtype == object else each.tobytes() for each in columns.values()],
        [(c.name, without_change_times(c.version), list(map(int, frames))) for c, frames in clips],
    )


def _episodes_in(folder: Path) -> int:
    if not (folder / INFO_PATH).exists():
        return 0
    with without_warnings():
        return len(LeRobotReader(Folder(str(folder))).catalog)
