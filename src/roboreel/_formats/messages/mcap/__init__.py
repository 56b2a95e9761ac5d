"""The MCAP container: where each message's bytes lie.

Written by hand because the `mcap` package makes a Python object of every message, which is some
fifty times slower than indexing a chunk with NumPy, and gives up on a file that was cut off.
"""
