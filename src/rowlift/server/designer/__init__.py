"""The designer's page, and the routes that only that page calls."""

from rowlift.server.designer.routes import router

__all__ = ["router"]
