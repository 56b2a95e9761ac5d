"""`roboreel.open`: from paths to a `Source`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from roboreel._core.progress import Progress, no_progress, require_progress
from roboreel._formats.spec import Paths, SourceSpec
from roboreel._source.source import Source
from roboreel._storage.files import PathLike


def open(
    path: Paths,
    *,
    episodes: Iterable[int | str] | None = None,
    exclude_episodes: Iterable[int | str] | None = None,
    format: str | None = None,
    options: Mapping[str, Any] | PathLike | None = None,
    mcap: Mapping[str, Any] | PathLike | None = None,
    join: Paths | None = None,
    on_mismatch: Literal["error", "trim"] = "error",
    depth_unit: Literal["mm", "m"] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: Progress | None = no_progress,
) -> Source:
    """Open a dataset where it lies. Nothing is ever written into it.

    Args:
        path: A LeRobot dataset (v2.0, v2.1 or v3.0), or MCAP or ROS bags: a file, a rosbag2 folder,
            or a folder of them; or data in a further format. A list concatenates episodes.
        episodes: The `episode_index` values to keep, or names of MCAP episodes, such as "pick_3"
            for pick_3.mcap. They stay in the dataset's order.
        exclude_episodes: The values or names to leave out.
        format: The name of the format, such as "lerobot". By default the files tell.
        options: The format's own options, or the path of a YAML file that holds them. Beside them,
            `edits` may list views to apply.
        mcap: Which topics become which features, or the path of a YAML file that says so.
        join: MCAP folders that add topics to the episodes of the same name.
        on_mismatch: "trim" keeps the common prefix of a LeRobot episode whose rows and frames
            differ in number. It reads every video's index on opening.
        depth_unit: The unit of depth images. By default LeRobot's is millimetres, and MCAP's is as
            recorded.
        storage_options: For fsspec, where `path` is a URL: s3://, gs://, https:// or hf://.
        progress: Called with the work done and its total, while MCAP files are indexed.

    Returns:
        The episodes, ready for `Dataset`.

    Raises:
        DataError: The files are damaged, or at odds with each other.
        UsageError: An option is wrong, or the format needs one that is missing.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> len(source.episodes), source.num_frames, source.features["action"].names
        (4, 360, ['shoulder', 'elbow', 'gripper'])
        >>> bags = roboreel.open("demo/mcap", mcap={"states": ["/joint_states.position"]})
        >>> bags.features["observation.state"].shape
        (3,)
    """
    spec = SourceSpec(
        path,
        episodes,
        exclude_episodes,
        format=format,
        options=options,
        mcap=mcap,
        join=join,
        on_mismatch=on_mismatch,
        depth_unit=depth_unit,
        storage_options=storage_options,
    )
    return spec.open(require_progress(progress))
