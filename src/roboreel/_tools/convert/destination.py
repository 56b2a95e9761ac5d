"""A conversion's folder: whether it may be written, and the note by which a later run goes on."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from roboreel._core.errors import UsageError
from roboreel._core.notices import without_warnings
from roboreel._formats.lerobot.info import INFO_PATH, UNFINISHED
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.lerobot.writing.layout import Layout
from roboreel._formats.lerobot.writing.ownership import first_content
from roboreel._source.source import Source
from roboreel._storage.cache_home import digest
from roboreel._storage.durable import replacing, writing
from roboreel._storage.folders import Folder
from roboreel._storage.spelling import spelled
from roboreel._tools.convert.options import Conversion

_FIRST_OPTIONS = (
    "sources version mcap join on_mismatch episodes drop splits keys drop_keys codec crf"
    " keyframe_interval image_size resize"
)


@dataclasses.dataclass(frozen=True)
class ResumeMarker:
    """A run may go on from another with the same options, whose written episodes are its first."""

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
            [_version(source, position) for position in range(len(source.episodes))],
        )

    def note_in(self, folder: Path) -> None:
        with writing(folder), replacing(folder / UNFINISHED) as staged:
            staged.write_text("\n".join([self.options, *self.episodes]))

    def continues(self, folder: Path) -> bool:
        options, *episodes = (folder / UNFINISHED).read_text(errors="replace").split("\n")
        if options != self.options or episodes == self.episodes:
            return options == self.options
        written = _episodes_in(folder)
        return episodes[:written] == self.episodes[:written]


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
                "Repeat its command. If a source file was touched since, even by chmod, delete the "
                "folder to start anew."
            )
    elif folder.exists() and (not folder.is_dir() or first_content(folder)):
        raise UsageError(f"{folder} is not empty, and convert never overwrites. Give a new folder.")


def _version(source: Source, position: int) -> str:
    """Of an episode's columns, and of video files that lie apart from them."""
    origin, inner = source.origin(position)
    versions = [source.version([position]) or _content(source, position)]
    return digest([*versions, *origin.extras().video_versions(inner)])


def _content(source: Source, position: int) -> str:
    """Stands in for a version where a format or a function gives none."""
    columns = source.read([position], [k for k, f in source.features.items() if not f.is_camera])
    clips = [source.clip_frames(key, position) for key in source.camera_keys]
    return digest(
        [each.tolist() if each.dtype == object else each.tobytes() for each in columns.values()],
        [(clip.name, clip.version, list(map(int, frames))) for clip, frames in clips],
    )


def _episodes_in(folder: Path) -> int:
    if not (folder / INFO_PATH).exists():
        return 0
    with without_warnings():
        return len(LeRobotReader(Folder(str(folder))).catalog)
