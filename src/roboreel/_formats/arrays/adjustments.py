"""The options that say how cameras and actions are stored, and what they do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roboreel._formats.arrays.keys import IMAGES
from roboreel.formats import Settings, UsageError, suggest

ChannelOrder = Literal["rgb", "bgr"]
Flip = Literal["none", "vertical", "horizontal"]
Angle = Literal[0, 90, 180, 270]


class Orientation(NamedTuple):
    """Call it with a stored image [height, width, channels] to get that of a sample."""

    channel_order: str = "rgb"
    flip: str = "none"
    rotate: int = 0

    def __call__(self, image: NDArray[Any]) -> NDArray[Any]:
        if self.channel_order == "bgr" and image.shape[2] == 3:
            image = np.stack([image[..., 2], image[..., 1], image[..., 0]], axis=2)
        if self.flip != "none":
            image = image[::-1] if self.flip == "vertical" else image[:, ::-1]
        return np.rot90(image, self.rotate // 90) if self.rotate else image

    def size(self, height: int, width: int) -> tuple[int, int]:
        return (width, height) if self.rotate % 180 else (height, width)


class Adjustments(Settings):
    """Each option for cameras is one value for all, or a dict by camera.

    Attributes:
        channel_order: "bgr" if a standard decoder shows red and blue in each other's place.
        flip: "vertical" swaps top and bottom, "horizontal" left and right.
        rotate: Degrees counter-clockwise, after the flip.
        action_shift: Step t gets the action of step t + `action_shift`, within its episode.
    """

    channel_order: ChannelOrder | dict[str, ChannelOrder] | None = None
    flip: Flip | dict[str, Flip] | None = None
    rotate: Angle | dict[str, Angle] | None = None
    action_shift: int = 0

    def orientation(self, key: str, usual_order: str = "rgb") -> Orientation:
        return Orientation(
            for_camera(self.channel_order, key) or usual_order,
            for_camera(self.flip, key) or "none",
            for_camera(self.rotate, key) or 0,
        )

    def require_cameras(self, keys: Iterable[str]) -> None:
        """Refuse an option for a camera that is not among `keys`."""
        names = [key.removeprefix(IMAGES) for key in keys]
        for option in Orientation._fields:
            for name in given if isinstance(given := getattr(self, option), Mapping) else ():
                if name.removeprefix(IMAGES) not in names:
                    raise UsageError(f"{option}: no camera is {name!r}. {suggest(name, names)}")

    def shifted(self, actions: NDArray[Any]) -> NDArray[Any]:
        """One episode's actions, moved by `action_shift`."""
        if not self.action_shift:
            return actions
        shift = max(-len(actions), min(self.action_shift, len(actions)))
        return actions.take(np.arange(len(actions)) + shift, axis=0, mode="clip")

    def in_force(self, orientations: Mapping[str, Orientation]) -> dict[str, Any]:
        """For `roboreel inspect`, from each camera's orientation by key."""
        shown: dict[str, Any] = {}
        for option in Orientation._fields if orientations else ():
            values = {k.removeprefix(IMAGES): getattr(o, option) for k, o in orientations.items()}
            distinct = set(values.values())
            shown[option] = values if len(distinct) > 1 else distinct.pop()
        return shown | {"action_shift": self.action_shift}


def for_camera(option: Any, key: str) -> Any:
    """A dict may call a camera by its key, or by its name alone."""
    if isinstance(option, Mapping):
        return option.get(key, option.get(key.removeprefix(IMAGES)))
    return option
