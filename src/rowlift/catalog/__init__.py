"""One versioned catalogue of transforms, filters, sources and destinations."""

from rowlift.catalog.catalog import Catalog

__all__ = ["Catalog"]
