"""Reading, checking and writing, as both Polars scripts do them."""

import polars as pl

DTYPES = {
    "string": pl.String,
    "int": pl.Int32,
    "long": pl.Int64,
    "double": pl.Float64,
    "boolean": pl.Boolean,
    "date": pl.Date,
}


def scan(workload, path):
    types = {name: DTYPES[kind] for name, kind in workload.types}
    if workload.format == "csv":
        frame = pl.scan_csv(path, infer_schema=False, schema_overrides=types)
    elif workload.format == "jsonl":
        frame = pl.scan_ndjson(path, schema_overrides=types)
    else:
        frame = pl.scan_parquet(path).cast(types)
    if workload.at_least:
        frame = frame.filter(pl.col(workload.at_least[0]) >= workload.at_least[1])
    if workload.unless:
        frame = frame.filter(pl.col(workload.unless[0]) != workload.unless[1])
    return frame


def write(workload, frame, path):
    """A lazy frame streams to the file."""
    verb = "sink" if isinstance(frame, pl.LazyFrame) else "write"
    getattr(frame, f"{verb}_{workload.format.replace('jsonl', 'ndjson')}")(path)
