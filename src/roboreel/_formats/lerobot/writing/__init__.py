"""Writing LeRobot datasets, so that a saved episode survives a kill at any later moment."""
