"""Comparisons with other loaders. Run them with `make bench`."""
