"""Cameras in MCAP: image messages, video messages and MP4 attachments."""
