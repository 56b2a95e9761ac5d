"""GalaxeaVLA's dataset classes, each as the general settings that it stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic import field_validator

from roboreel._config.sections import Embodiment, Image, Part
from roboreel._core.errors import UsageError, suggest
from roboreel._core.settings import S, Settings

_DROID_GRIPPERS = ("observation.state.gripper_position", "action.gripper_position")


class _Base(Settings):
    """A class's own arguments."""

    def settings(self) -> dict[str, Any]:
        """What it means for the settings that the config leaves unsaid."""
        return {}

    def part(self, part: Part) -> dict[str, Any]:
        return {}

    def image(self, image: Image) -> dict[str, Any]:
        return {}


class _R1(_Base):
    ee_start_moving_thresh: float = 0.0
    quantile_low: float = 0.01  # Every quantile is measured, so these have no effect.
    quantile_high: float = 0.99

    @field_validator("ee_start_moving_thresh")
    @classmethod
    def _refuse_trimming(cls, threshold: float) -> float:
        if threshold > 1e-6:
            raise ValueError(
                "only 0 is supported. To drop the steps before the arm moves, write"
                " edits: [{trim_idle: {key: COLUMN, threshold: METRES}}]."
            )
        return threshold

    def settings(self) -> dict[str, Any]:
        return {"pad_at_task_change": True}


class _Droid(_Base):
    filter_failed_trajectories: bool = False
    random_swap_exterior_images: bool = True
    primary_exterior_key: str = "exterior_image"
    aux_exterior_key: str = "exterior_image_2"  # No sample has this key.
    aux_exterior_lerobot_key: str = "observation.images.exterior_2_left"
    load_lang_alternatives: bool = True
    use_molmo_annotations: bool = False

    # These have no effect in GalaxeaVLA either.
    action_space: str | None = None
    filter_idle_actions: bool = False
    idle_threshold: float | None = None
    random_select_instruction: bool = True

    def settings(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.filter_failed_trajectories:
            found["success_key"] = "is_episode_successful"
        if self.load_lang_alternatives:
            found["task_alternatives"] = ["language_instruction_2", "language_instruction_3"]
        if self.use_molmo_annotations:
            found["episode_tasks"] = "meta/meta/tasks_annotated.parquet"
        return found

    def part(self, part: Part) -> dict[str, Any]:
        return {"one_minus": part.lerobot_key in _DROID_GRIPPERS}

    def image(self, image: Image) -> dict[str, Any]:
        is_swapped = self.random_swap_exterior_images and image.key == self.primary_exterior_key
        return {"alternatives": [self.aux_exterior_lerobot_key] * is_swapped}


class _So100(_Base):
    random_drop_camera: bool = False
    max_dataset_dirs: None = None
    manifest_path: None = None
    dataset_root: None = None

    @field_validator("max_dataset_dirs", "manifest_path", "dataset_root", mode="before")
    @classmethod
    def _refuse_manifest(cls, given: Any) -> None:
        if given is not None:
            raise ValueError(
                "manifests are not read. List the folders as dataset_dirs, and write n_datasets to"
                " take the first of them."
            )

    def settings(self) -> dict[str, Any]:
        return {"shuffle_cameras": ["exterior", "wrist_right"] * self.random_drop_camera}


_TYPES: dict[str, type[_Base]] = {
    "BaseLerobotDataset": _Base,
    "BaseLerobotDatasetV3": _Base,
    "GalaxeaLerobotDataset": _R1,
    "DroidLerobotDataset": _Droid,
    "SO100CanonicalLerobotDatasetV3": _So100,
}


def parse_embodiment(section: dict[str, Any], where: str, *, is_task: bool) -> Embodiment:
    """With what its `type` stands for written out.

    GalaxeaVLA never checks an image's `raw_shape`, so its task files and robots are not held to it.
    """
    given = dict(section)
    name = str(given.pop("_target_", None) or given.get("type") or "BaseLerobotDataset")
    if (kind := _TYPES.get(name := name.rpartition(".")[2])) is None:
        raise UsageError(
            f"{where}.type: there is no dataset type {name!r}. {suggest(name, _TYPES)}"
        )
    own = kind.parse({key: given.pop(key) for key in kind.model_fields if key in given}, where)
    embodiment = Embodiment.parse(given, where)
    meta, unchecked = embodiment.shape_meta, {"raw_shape": None}
    images = _filled(meta.images, own.image)
    if is_task or kind is not _Base:
        images = [image.model_copy(update=unchecked) for image in images]
    parts = {"action": _filled(meta.action, own.part), "state": _filled(meta.state, own.part)}
    (embodiment,) = _filled([embodiment], lambda _: own.settings())
    return embodiment.model_copy(
        update={"shape_meta": meta.model_copy(update=parts | {"images": images})}
    )


def _filled(sections: list[S], defaults: Callable[[S], dict[str, Any]]) -> list[S]:
    return [
        each.model_copy(
            update={k: v for k, v in defaults(each).items() if k not in each.model_fields_set}
        )
        for each in sections
    ]
