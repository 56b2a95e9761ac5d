"""Exact statistics in bounded memory."""
