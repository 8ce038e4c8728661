"""CSV and TSV. The Python codec defines the format; Polars takes what it is sure to agree on."""
