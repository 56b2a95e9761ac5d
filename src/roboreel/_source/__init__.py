"""Sources, their episodes and cameras, and sources made of other sources."""
