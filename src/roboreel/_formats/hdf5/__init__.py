"""HDF5 files, read in place."""
