"""MCAP recordings: containers, message encodings, pictures, and alignment in time."""
