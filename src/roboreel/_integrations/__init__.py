"""Other programs: LeRobot and its trainer, Ray and Rerun. Each is imported only when used."""
