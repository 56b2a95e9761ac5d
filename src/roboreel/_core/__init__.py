"""What every layer shares: features, clips, errors and threads."""
