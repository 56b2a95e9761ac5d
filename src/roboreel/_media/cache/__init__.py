"""The frame cache: decoded pictures in files that a whole machine shares."""
