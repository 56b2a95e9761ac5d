"""`LeRobotDataset` for reading, on any version of the format. It needs torch, but not LeRobot."""

from roboreel._integrations.lerobot.dataset import LeRobotDataset
from roboreel._integrations.lerobot.metadata import LeRobotDatasetMetadata
from roboreel._integrations.lerobot.multi_dataset import MultiLeRobotDataset

__all__ = ["LeRobotDataset", "LeRobotDatasetMetadata", "MultiLeRobotDataset"]
