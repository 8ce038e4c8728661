from tests.connectors.databases import db, lite, pg  # noqa: F401
