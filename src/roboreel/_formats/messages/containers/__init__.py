"""What MCAP, ROS 1 bags and SQLite bags have in common: they say where each message's bytes lie."""
