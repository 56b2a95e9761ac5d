"""What a format implements: one dataset's description, columns and frames."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core import limits
from roboreel._core.arguments import require_number
from roboreel._core.arrays import Columns, Ints
from roboreel._core.clip import Clip, FrameSpec
from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._core.notices import Notices
from roboreel._source.extras import Examination, Extras
from roboreel._source.references import Numbering

READ_GROUP_BYTES = 8 << 20


class DatasetInfo:
    """What a dataset holds. `Reader.scan` may correct lengths, features and tasks in place.

    Args:
        name: The dataset's path, as messages name it and as its clips give it for `dataset`.
        fps: Steps a second. With None, the dataset can only be inspected.
        features: By key. Of `timestamp`, `frame_index`, `episode_index`, `index` and
            `task_index`, those that are left out are made for you.
        lengths: The steps in each episode.
        tasks: One text for each episode; or, with a `task_index` feature, the text of each index.
        episode_indices: The `episode_index` of each episode, rising. By default 0, 1, 2, ...
        absent: Features that the dataset declares but cannot deliver, each with the reason.
        usual_fps: The rate that the error suggests when `fps` is None.
        roots: The paths that its clips give for `dataset`, if not just `name`.
        notices: Where the reader reports what it tolerated or corrected.
        needs_scan: Whether `roboreel.open` should scan the chosen episodes at once.
    """

    def __init__(
        self,
        name: str,
        fps: float | None,
        features: Mapping[str, Feature],
        lengths: ArrayLike,
        tasks: Sequence[str] | Mapping[int, str] | None = None,
        *,
        episode_indices: ArrayLike | None = None,
        absent: Mapping[str, str] | None = None,
        usual_fps: float | None = None,
        roots: Sequence[str] | None = None,
        notices: Notices | None = None,
        needs_scan: bool = False,
    ) -> None:
        if fps is not None and require_number("fps", fps) <= 0:
            raise UsageError(f"{name}: fps must be above 0, not {fps!r}.")
        self.name, self.fps, self.usual_fps = name, fps, usual_fps
        self.lengths: Ints = np.array(lengths, np.int64)
        limits.enforce(f"The row count of {name}", self.lengths.sum(), limits.DATASET_ROWS)
        self.episode_indices: Ints = np.asarray(
            np.arange(len(self.lengths)) if episode_indices is None else episode_indices, np.int64
        )
        self.derived = {key for key in STANDARD_FEATURES if key not in features}
        """The standard columns that the reader is never asked for."""
        self.features = dict(features)
        self.features |= {k: f for k, f in STANDARD_FEATURES.items() if k in self.derived}
        self.absent = dict(absent or {})
        self.roots = list(roots or [name])
        self.notices = notices or Notices()
        self.needs_scan = needs_scan
        self.tasks, self.task_indices = self._task_tables(tasks)

    def rate(self) -> float:
        """`fps`, or an error that asks for it."""
        if self.fps is None:
            usual = f" This layout usually has {self.usual_fps:g}." if self.usual_fps else ""
            raise UsageError(
                f"{self.name} does not state its rate. Give fps among the options (options= in"
                f" Python, -c FILE in a command).{usual}"
            )
        return self.fps

    def _task_tables(
        self, tasks: Sequence[str] | Mapping[int, str] | None
    ) -> tuple[dict[int, str], Ints]:
        if "task_index" not in self.derived:
            if not isinstance(tasks, Mapping):
                raise UsageError(f"{self.name} has a task_index, so tasks must be a dict by that.")
            return tasks if isinstance(tasks, dict) else dict(tasks), np.empty(0, np.int64)
        texts = [""] * len(self.lengths) if tasks is None else tasks
        if isinstance(texts, Mapping | str) or len(texts) != len(self.lengths):
            raise UsageError(
                f"{self.name} has no task_index, so tasks must list one text for each of its"
                f" {len(self.lengths)} episodes."
            )
        numbering = Numbering()
        numbers = numbering.add(dict(enumerate(texts)))
        return numbering.texts, np.array(list(numbers.values()), np.int64)


class Reader(ABC):
    """One dataset in one format. It must be thread-safe, and it must pickle.

    An episode is named by its position in `info.lengths`. Only `info`, `columns` and, with
    cameras, `frames` are needed. Damage is a `DataError` that says where it lies.
    """

    info: DatasetInfo

    @abstractmethod
    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        """The values of features other than cameras.

        Args:
            episodes: Their positions, in the order to give.
            keys: The features.

        Returns:
            By key, a new array [steps, ...] with the episodes one after another. Text comes as an
                array of `str` objects.
        """

    def frames(self, episode: int, key: str) -> tuple[Clip, range | Ints]:
        """A camera's clip, and the number of the frame that each step shows.

        Args:
            episode: Its position.
            key: The camera.
        """
        raise NotImplementedError(f"{type(self).__name__} has cameras, so it needs frames().")

    def scan(self, episodes: Sequence[int]) -> None:  # noqa: B027
        """Confirm these episodes against the data, and correct `info`. It precedes every read.

        Args:
            episodes: Their positions. Some may have been scanned before.
        """

    def version(self, episodes: Sequence[int]) -> str | None:
        """Changes whenever these episodes' columns may have, through files or options.

        With None, their statistics are never cached.

        Args:
            episodes: Their positions.
        """
        return None

    def read_groups(
        self, episodes: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        """Episodes in runs that are cheap to read together. By default each is alone.

        Args:
            episodes: Their positions. The runs keep this order.
            size: About the most bytes in a run.
        """
        return [[episode] for episode in episodes]

    def frame_spec(self, episode: int, key: str) -> FrameSpec:
        """What a camera's images really are. By default, what its feature declares.

        Args:
            episode: Its position.
            key: The camera.
        """
        feature = self.info.features[key]
        height, width, channels = feature.shape
        return FrameSpec(height, width, channels, "float32" if feature.unit else "uint8")

    def decode_cost(self, episode: int, key: str) -> float:
        """About how many of a camera's images must be decoded to get one at random.

        Args:
            episode: Its position.
            key: The camera.
        """
        return self.frames(episode, key)[0].cost()

    def metadata(self, episode: int) -> dict[str, Any]:
        """`episode.metadata`: whatever the files say about it, as plain values.

        Args:
            episode: Its position.
        """
        return {}

    def stamps(self, episode: int) -> Ints | None:
        """Each step's time in nanoseconds on the recorder's clock, if that is known.

        Args:
            episode: Its position.
        """
        return None

    def subtasks(self) -> dict[int, str]:
        """The text of each `subtask_index`."""
        return {}

    def names(self, episode: int) -> Sequence[str]:
        """What `episodes=` may call an episode: its usual name first, and its path last.

        Args:
            episode: Its position.
        """
        return ()

    def label(self, episode: int) -> str:
        """An episode as messages name it.

        Args:
            episode: Its position.
        """
        where = "".join(f" ({name})" for name in self.names(episode)[-1:])
        return f"episode {self.info.episode_indices[episode]}{where}"

    def describe(self, episodes: Sequence[int]) -> dict[str, Any]:
        """Plain values for `roboreel inspect --json`.

        Without --json it prints "format" (a title), "options" (a dict of those in force) and
        "notes" (a list of sentences).

        Args:
            episodes: The positions of those that were chosen.
        """
        return {"format": type(self).__name__.removesuffix("Reader")}

    def check(self, episode: int) -> Examination:
        """What `roboreel check` should report beyond what reading every value finds.

        Args:
            episode: Its position.
        """
        return Examination()

    def extras(self) -> Extras:
        """What the dataset stores beside its steps, such as statistics. Nothing by default."""
        return Extras()

    def provenance(self, episode: int) -> dict[str, Any]:
        """The entries that `convert` adds to an episode's listing.

        Args:
            episode: Its position.
        """
        name = next(iter(self.names(episode)), self.label(episode))
        return {
            "source": name.encode(errors="backslashreplace").decode(),
            "source_metadata": json.dumps(self.metadata(episode), default=str),
        }
