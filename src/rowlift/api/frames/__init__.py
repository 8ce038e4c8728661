"""The tables of Polars, pandas and Arrow, on their way into a pipeline and out of it."""
