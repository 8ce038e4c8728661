"""Records held column by column. Importing this package imports Polars."""

from rowlift.model.columns.table import Column, ObjectColumn, SeriesColumn, Table, column_of

__all__ = ["Column", "ObjectColumn", "SeriesColumn", "Table", "column_of"]
