"""The one class through which every format and every view is read."""

from __future__ import annotations

from collections.abc import Sequence

from roboreel._core.arrays import Array, Columns, Ints
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import LEAVE_OUT, DataError, UsageError, suggest
from roboreel._core.feature import Feature
from roboreel._core.notices import Notices
from roboreel._source.columns import conformed, empty_column, standard_column
from roboreel._source.curation import Curation
from roboreel._source.episode import Episode, Episodes
from roboreel._source.reader import READ_GROUP_BYTES, Reader
from roboreel._source.view import View

__all__ = ["Episode", "Source"]


class Source(Curation):
    """Episodes of equally spaced steps, read in place. Thread-safe, and it pickles.

    Get one from `roboreel.open`. The methods `filter`, `trim`, `trim_idle`, `resample`, `select`,
    `rename`, `relabel`, `with_feature` and `split` give views: new sources that copy nothing, and
    leave this one and its files as they are.

    Those, `fps`, `features`, `tasks`, `subtasks`, `camera_keys`, `episodes` and `num_frames` are
    public. The rest is for roboreel's own layers, where an episode is named by its position.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> source.tasks[0]
        'reach for the red ball'
        >>> source.filter(lambda episode: episode.index < 2).resample(10).num_frames
        60
    """

    def __init__(self, reader: Reader) -> None:
        self.reader, info = reader, reader.info
        self.name, self.roots = info.name, info.roots
        self.notices: Notices = info.notices
        self.episode_indices = info.episode_indices

    @property
    def fps(self) -> float:
        """Steps a second."""
        return self.reader.info.rate()

    @property
    def features(self) -> dict[str, Feature]:
        """What each step holds, by key."""
        return self.reader.info.features

    @property
    def tasks(self) -> dict[int, str]:
        """The text of each `task_index`."""
        return self.reader.info.tasks

    @property
    def subtasks(self) -> dict[int, str]:
        """The text of each `subtask_index`. Empty where the dataset has no such table."""
        return self.reader.subtasks()

    @property
    def episodes(self) -> Episodes:
        """A sequence of `Episode`, by position. That need not be an episode's `index`."""
        return Episodes(self)

    @property
    def num_frames(self) -> int:
        """The number of steps in all episodes."""
        return int(self.lengths.sum())

    @property
    def camera_keys(self) -> list[str]:
        """The keys of the features that are images or video."""
        return [key for key, feature in self.features.items() if feature.is_camera]

    @property
    def absent(self) -> dict[str, str]:
        return self.reader.info.absent

    @property
    def lengths(self) -> Ints:
        """Steps in each episode: as declared at first, as found once it is scanned."""
        return self.reader.info.lengths

    def length(self, position: int) -> int:
        return int(self.lengths[position])

    def label(self, position: int) -> str:
        return self.reader.label(position)

    def feature(self, key: str) -> Feature:
        """The feature that a user asked for by name."""
        if key in self.features:
            return self.features[key]
        if key in self.absent:
            raise DataError(f"{self.name}: {self.absent[key]}", "absent-feature")
        raise UsageError(f"{self.name} has no feature {key!r}. {suggest(str(key), self.features)}")

    def scan(self, positions: Sequence[int]) -> None:
        self.reader.scan(positions)

    def scan_all(self) -> range:
        """Scan every episode, and return their positions."""
        positions = range(len(self.episode_indices))
        self.scan(positions)
        return positions

    def read(self, positions: Sequence[int], keys: Sequence[str]) -> Columns:
        """Columns other than cameras, the episodes one after another. The caller owns them."""
        if not len(positions):
            return {key: empty_column(0, self.feature(key)) for key in keys}
        self.scan(positions)
        info = self.reader.info
        stored = [key for key in keys if key not in info.derived]
        columns = self.reader.columns(positions, stored) if stored else {}
        count = int(info.lengths[list(positions)].sum())
        for key in stored:
            try:
                columns[key] = conformed(columns[key], count, self.feature(key))
            except DataError as error:
                for position in positions if len(positions) > 1 else ():  # To name the episode.
                    self.read([position], [key])
                raise error.at(f"{self.label(positions[0])}, {key}", LEAVE_OUT) from error
        return {
            key: standard_column(key, info, positions) if key in info.derived else columns[key]
            for key in keys
        }

    def read_groups(
        self, positions: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        return self.reader.read_groups(positions, size)

    def clip_frames(self, key: str, position: int) -> ClipFrames:
        """A camera's images for one episode."""
        self.scan([position])
        found = ClipFrames(*self.reader.frames(position, key))
        if len(found.frames) != self.length(position):
            raise DataError(
                f"{self.label(position)}, {key}: {self.length(position)} rows but"
                f" {len(found.frames)} frames.",
                "frame-count",
                LEAVE_OUT,
            )
        return found

    def images(self, key: str, position: int) -> Array:
        """Those frames decoded: [length, channels, height, width]."""
        from roboreel._source.camera import read_episode

        return read_episode(self, key, position)

    def frame_spec(self, key: str, position: int) -> FrameSpec:
        return self.reader.frame_spec(position, key)

    def decode_cost(self, key: str, position: int) -> float:
        return self.reader.decode_cost(position, key)

    def version(self, positions: Sequence[int]) -> str | None:
        """Changes whenever the columns of these episodes may have. None if that is not known."""
        return self.reader.version(positions)

    def edits(self) -> list[object]:
        return self.reader.edits() if isinstance(self.reader, View) else []

    def origin(self, position: int) -> tuple[Reader, int]:
        """The format's own reader behind an episode, and its position there."""
        if not isinstance(self.reader, View):
            return self.reader, position
        source, inner = self.reader.find(position)
        return source.origin(inner)

    @staticmethod
    def _of(view: View) -> Source:
        return Source(view)

    def __repr__(self) -> str:
        return (
            f"<Source {self.name}: {len(self.episodes)} episodes, "
            f"{self.num_frames} frames at {self.fps:g} fps>"
        )
