"""Records held column by column. Importing this package imports Polars."""

from rowlift.columns.table import Column, ObjectColumn, SeriesColumn, Table, column_of

__all__ = ["Column", "ObjectColumn", "SeriesColumn", "Table", "column_of"]
