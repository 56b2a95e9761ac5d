"""MCAP recordings: containers, message encodings, images, and alignment in time."""
