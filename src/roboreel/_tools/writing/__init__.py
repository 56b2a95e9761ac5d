"""Recording and converting: the LeRobot store, joined with encoders and statistics."""
