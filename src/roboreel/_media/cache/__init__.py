"""The frame cache: decoded images in files that a whole machine shares."""
