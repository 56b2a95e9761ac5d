"""Zarr folders and zips, of version 2 or 3, read in place."""
