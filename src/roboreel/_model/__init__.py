"""What every format is read into: features, episodes, sources, clips and errors."""
