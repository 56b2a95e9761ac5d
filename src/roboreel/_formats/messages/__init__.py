"""MCAP files and ROS bags: containers, message encodings, images, and alignment in time."""
