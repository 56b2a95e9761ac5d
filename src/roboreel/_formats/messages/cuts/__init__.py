"""Cutting a long recording into episodes."""
