from tests.io.connectors.databases import db, lite, pg  # noqa: F401
