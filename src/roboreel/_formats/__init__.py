"""Dataset formats. Each one gives a `Source`."""
