"""A training config's image transforms, whether LeRobot's settings name them or ours."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from roboreel._core.errors import UsageError, located, suggest
from roboreel._core.notices import warn
from roboreel._sampling.dataset import Dataset
from roboreel._source.source import Source
from roboreel.transforms import ColorJitter, Normalize, RandomSubsetApply, ToTensor
from roboreel.transforms._groups import walk, without
from roboreel.transforms._registry import build

Listed = list[Any] | dict[str, list[Any]]

_WHERE = "roboreel.image_transforms"
_COMPILED = (
    "ColorJitter",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomRotation",
    "SharpnessJitter",
)


@dataclass(frozen=True)
class Augmentation:
    """`is_lerobots` if LeRobot's settings have a transform that only LeRobot can run."""

    steps: Listed | None = None
    spares_depth: bool = False
    is_lerobots: bool = False

    def of(self, source: Source) -> Listed:
        """What `Dataset` takes for this source's cameras."""
        if isinstance(self.steps, dict):
            return {key: own for key, own in self.steps.items() if key in source.camera_keys}
        if not self.spares_depth:
            return self.steps or []
        colour = [key for key in source.camera_keys if not source.features[key].unit]
        return dict.fromkeys(colour, self.steps or [])

    def check(self, sources: Collection[Source], options: dict[str, Any]) -> None:
        """Validation and the robot see frames without the transforms, so the size must stay."""
        cameras = {key for source in sources for key in source.camera_keys}
        for key in self.steps.keys() - cameras if isinstance(self.steps, dict) else ():
            raise UsageError(f"{_WHERE}: there is no camera {key!r}. {suggest(key, cameras)}")
        for source in sources if self.steps else ():
            with located(_WHERE):
                made = Dataset(
                    source, source.camera_keys, image_transforms=self.of(source), **options
                )
            for key, pipeline in made.image_pipelines.items():
                if (after := pipeline.result[:2]) != (before := pipeline.given[:2]):
                    raise UsageError(
                        f"{_WHERE} turn {key} from {before} into {after}, which validation and a"
                        " deployed policy would not. End them with a Resize, or use"
                        " RandomScaleCrop."
                    )


def built(listed: Listed | None, where: str = _WHERE) -> Listed | None:
    if isinstance(listed, dict):
        return {key: _chain(own, f"{where}.{key}") for key, own in listed.items()}
    return None if listed is None else _chain(listed, where)


def _chain(entries: list[Any], where: str) -> list[Any]:
    steps = [build(entry, f"{where}[{number}]") for number, entry in enumerate(entries)]
    if any(isinstance(step, Normalize) for step in walk(steps)):
        raise UsageError(f"{where}: leave out Normalize. The policy normalises its own images.")
    return without(steps, ToTensor)  # The trainer makes floats, on its device.


def choose_augmentation(listed: Listed | None, theirs: Any, *, may_hand_over: bool) -> Augmentation:
    """`theirs` is LeRobot's `dataset.image_transforms`, whose GPU backend stays its own."""
    if listed and theirs.enable:
        raise UsageError(f"Give {_WHERE} or dataset.image_transforms.enable, not both.")
    if listed or not theirs.enable or theirs.backend != "dataloader":
        return Augmentation(built(listed))
    used = {name: each for name, each in theirs.tfs.items() if each.weight > 0}
    if not (count := min(len(used), theirs.max_num_transforms)):
        return Augmentation()
    try:
        steps = [_translated(name, each) for name, each in used.items()]
    except UsageError as error:
        remedy = "Set dataset.image_transforms.backend: gpu, or use roboreel.image_transforms."
        if not may_hand_over:
            raise UsageError(f"{error} {remedy}") from error
        warn(f"{error} So LeRobot's slower DataLoader makes the batches. {remedy}")
        return Augmentation(is_lerobots=True)
    subset = RandomSubsetApply(
        transforms=steps,
        p=[each.weight for each in used.values()],
        n_subset=count,
        random_order=theirs.random_order,
    )
    return Augmentation([subset], spares_depth=True)


def _translated(name: str, setting: Any) -> Any:
    if setting.type == "Identity":
        return ColorJitter()
    where = f"dataset.image_transforms.tfs.{name}"
    if setting.type not in _COMPILED:
        raise UsageError(f"{where}: {setting.type} is not compiled.")
    return build({**setting.kwargs, "_target_": setting.type}, where)
