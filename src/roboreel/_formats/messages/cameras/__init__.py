"""Cameras in MCAP: picture messages, video messages and MP4 attachments."""
