from tests.io.connectors.databases import db, duck, lite, maria, my, mysqls, pg  # noqa: F401
