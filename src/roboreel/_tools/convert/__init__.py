"""Converting any source to a LeRobot dataset."""
