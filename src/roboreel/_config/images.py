"""A config's image transforms, for one camera in one split."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from roboreel._config.sections import Image, Processing
from roboreel._core.clip import FrameSpec
from roboreel._core.errors import UsageError, located
from roboreel._media.resize import INTERPOLATIONS, Interpolation
from roboreel.transforms import Resize
from roboreel.transforms._groups import require_step
from roboreel.transforms._images import for_evaluation
from roboreel.transforms._pipeline import ImagePipeline
from roboreel.transforms._registry import build


class ImageChain(NamedTuple):
    """The decoder resizes to what the pipeline is `given`, and takes on a first `Resize` too."""

    interpolation: Interpolation
    pipeline: ImagePipeline

    @staticmethod
    def of(image: Image, processing: Processing, split: str, where: str) -> ImageChain:
        size = (processing.camera_size_config or {}).get(image.slot, image.shape[1:])
        own = processing.train_transforms if split == "train" else processing.val_transforms or None
        listed = (processing.train_transforms if own is None else own) or {}
        where = f"{where}.{'train' if own is None else split}_transforms.{image.key}"
        steps, interpolation = _built(listed.get(image.key), where), "bilinear"
        steps = for_evaluation(steps) if own is None else steps
        first = steps[0] if steps else None
        if isinstance(first, Resize) and first.antialias and first.interpolation in INTERPOLATIONS:
            size, interpolation = steps.pop(0).size_for(*size), first.interpolation
        given = FrameSpec(*size, image.shape[0], "float32" if image.shape[0] == 1 else "uint8")
        with located(where):
            pipeline = ImagePipeline(steps, image.key, given, to_float=True)
        return ImageChain(cast(Interpolation, interpolation), pipeline)


def _built(listed: Any, where: str) -> list[Any]:
    if isinstance(listed, dict) and str(listed.get("_target_")).endswith(".Compose"):
        listed = listed.get("transforms")
    if listed is None:
        return []
    steps = []
    for number, entry in enumerate(listed if isinstance(listed, list) else [listed]):
        step = build(entry, f"{where}[{number}]")
        with located(f"{where}[{number}]"):
            steps.append(require_step(step))
    return steps


def require_matching_keys(images: Sequence[Image], processing: Processing, where: str) -> None:
    keys, needed = {image.key for image in images}, {image.key for image in images if image.column}
    for name in ("train_transforms", "val_transforms"):
        listed = getattr(processing, name)
        if listed and (odd := sorted(listed.keys() - keys) + sorted(needed - listed.keys())):
            raise UsageError(
                f"{where}.{name} has {sorted(listed)}, but shape_meta.images has"
                f" {sorted(keys)}: {odd[0]!r} is in only one. They must match; [] is no transform."
            )
