"""Drop-in replacements for other loaders, and datasets and statistics for other trainers."""
