"""Transforms of images, of batches and of a robot's parts. None changes its input."""

from roboreel._core.rotations import absolute_pose, convert_rotation, relative_pose
from roboreel.transforms._affine import RandomAffine, RandomRotation
from roboreel.transforms._base import Parts, Transform
from roboreel.transforms._batches import BatchTransform, StateDropout
from roboreel.transforms._colour import (
    AdditiveBrightness,
    ColorJitter,
    RandomAdjustSharpness,
    SharpnessJitter,
)
from roboreel.transforms._filters import ActionFilter, MovingActions
from roboreel.transforms._groups import RandomApply, RandomSubsetApply, SharedDraw
from roboreel.transforms._images import (
    CameraDropout,
    FlipChannels,
    ImageTransform,
    Normalize,
    ToTensor,
)
from roboreel.transforms._mergers import (
    ConcatMerger,
    GroupedMerger,
    KeepParts,
    Merger,
    PaddingMerger,
)
from roboreel.transforms._normalization import Normalizer
from roboreel.transforms._normalized_batches import NormalizeFeatures
from roboreel.transforms._registry import register
from roboreel.transforms._relative import (
    DeltaActions,
    PartlyRelative,
    PoseRotation,
    RelativeJoints,
    RelativePoses,
)
from roboreel.transforms._relative_batches import RelativeActions
from roboreel.transforms._sizes import (
    CenterCrop,
    CenterScaleCrop,
    Pad,
    RandomCrop,
    RandomResizedCrop,
    RandomScaleCrop,
    Resize,
    ResizeWithPad,
)
from roboreel.transforms._values import (
    ArcSinh,
    Binarize,
    Concatenate,
    LinearTail,
    SwapHalves,
    WrapAngles,
)

__all__ = [
    "ActionFilter",
    "AdditiveBrightness",
    "ArcSinh",
    "BatchTransform",
    "Binarize",
    "CameraDropout",
    "CenterCrop",
    "CenterScaleCrop",
    "ColorJitter",
    "ConcatMerger",
    "Concatenate",
    "DeltaActions",
    "FlipChannels",
    "GroupedMerger",
    "ImageTransform",
    "KeepParts",
    "LinearTail",
    "Merger",
    "MovingActions",
    "Normalize",
    "NormalizeFeatures",
    "Normalizer",
    "Pad",
    "PaddingMerger",
    "PartlyRelative",
    "Parts",
    "PoseRotation",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomCrop",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomScaleCrop",
    "RandomSubsetApply",
    "RelativeActions",
    "RelativeJoints",
    "RelativePoses",
    "Resize",
    "ResizeWithPad",
    "SharedDraw",
    "SharpnessJitter",
    "StateDropout",
    "SwapHalves",
    "ToTensor",
    "Transform",
    "WrapAngles",
    "absolute_pose",
    "convert_rotation",
    "register",
    "relative_pose",
]
