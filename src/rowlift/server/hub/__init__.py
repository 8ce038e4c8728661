"""Takes accepted messages through their pipelines to their destinations, and loses none."""

from rowlift.server.hub.hub import Hub

__all__ = ["Hub"]
