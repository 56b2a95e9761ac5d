"""The options of HDF5 and Zarr datasets."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import pydantic

from roboreel._formats.arrays.adjustments import Adjustments

Side = Annotated[int, pydantic.Field(gt=0)]
Paths = Annotated[list[str], pydantic.Field(min_length=1)]


class ArrayOptions(Adjustments):
    """docs/reference/config-keys.md describes each."""

    fps: Annotated[float, pydantic.Field(gt=0)] | None = None
    split: str | None = None
    task: str | None = None
    states: Paths | None = None
    actions: Paths | None = None
    images: dict[str, str] | list[str] | None = None
    features: dict[str, str] = pydantic.Field(default_factory=dict)
    timestamps: str | None = None
    episode_groups: str | None = None
    episode_ends: str | Paths | None = None
    raw_size: tuple[Side, Side] | dict[str, tuple[Side, Side]] | None = None
    stored_depth_unit: Literal["mm", "m"] | None = None
    trim: bool = False
    follow_links: bool = False

    @pydantic.field_validator("states", "actions", "images", mode="before")
    @classmethod
    def _take_one_path_as_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @property
    def end_paths(self) -> list[str]:
        given = [self.episode_ends] if isinstance(self.episode_ends, str) else self.episode_ends
        return [path.strip("/") for path in given or ()]

    @property
    def mapped_paths(self) -> list[str]:
        images = self.images.values() if isinstance(self.images, dict) else self.images
        parts = self.actions, self.states, self.features.values(), images
        return [path.strip("/") for paths in parts for path in paths or ()]
