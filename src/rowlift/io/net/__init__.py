"""Calling out over HTTP, and the CloudEvent that a message travels in."""
