"""Pure, batched functions on arrays, each with its inverse. None changes its input."""

from roboreel.transforms._base import Parts, Transform
from roboreel.transforms._filters import ActionFilter, MovingActions
from roboreel.transforms._images import (
    CenterCrop,
    CenterScaleCrop,
    FlipChannels,
    ImageTransform,
    Normalize,
    Pad,
    RandomCrop,
    RandomScaleCrop,
    Resize,
    ToTensor,
)
from roboreel.transforms._jitter import ColorJitter
from roboreel.transforms._mergers import (
    ConcatMerger,
    GroupedMerger,
    KeepParts,
    Merger,
    PaddingMerger,
)
from roboreel.transforms._normalization import Normalizer
from roboreel.transforms._registry import register
from roboreel.transforms._relative import (
    DeltaActions,
    PartlyRelative,
    PoseRotation,
    RelativeJoints,
    RelativePoses,
)
from roboreel.transforms._rotations import absolute_pose, convert_rotation, relative_pose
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
    "ArcSinh",
    "Binarize",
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
    "Normalizer",
    "Pad",
    "PaddingMerger",
    "PartlyRelative",
    "Parts",
    "PoseRotation",
    "RandomCrop",
    "RandomScaleCrop",
    "RelativeJoints",
    "RelativePoses",
    "Resize",
    "SwapHalves",
    "ToTensor",
    "Transform",
    "WrapAngles",
    "absolute_pose",
    "convert_rotation",
    "register",
    "relative_pose",
]
