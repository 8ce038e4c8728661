"""The catalogue with everything that rowlift ships."""

from types import ModuleType

from rowlift.catalog import Catalog


class StandardCatalog(Catalog):
    def built_ins(self, space: str) -> ModuleType:
        # Each package is imported on first use, since a run seldom needs them all.
        if space in ("source", "destination"):
            from rowlift.io import connectors

            return connectors
        if space == "format":
            from rowlift.io import formats

            return formats
        if space == "transformation":
            from rowlift.runtime.lastmile import ready

            return ready
        from rowlift.steps import transforms

        return transforms
