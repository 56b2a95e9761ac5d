"""LeRobot: its samples, its Hub downloads and its trainer."""
