"""From a source to batches: windows, order and the loader."""
