"""Poses from a tree of frames, by the rules of ROS's tf2."""
