"""Made-up data, so that the demo needs no download."""
