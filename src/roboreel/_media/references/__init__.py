"""Whether each packet of a video follows from those before it, told from headers alone.

Written by hand because FFmpeg conceals a missing reference, and would have to decode every frame.
"""
