"""Drop-in replacements for other loaders: change the import, and nothing else."""
