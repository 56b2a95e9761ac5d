"""ROS 1 bags, format 2.0: where each message's bytes lie.

Written by hand because rosbags makes a Python object of every message, and refuses a bag whose
recorder was killed.
"""
