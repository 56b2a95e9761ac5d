"""Bytes: files and folders, shared memory, and the cache folder."""
