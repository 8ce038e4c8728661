"""The orders functions rewritten as Polars expressions. Not a peer: it runs no Python function."""

import polars as pl

from benchmarks.peers import arguments
from benchmarks.peers.polars_frames import scan, write

workload, source, target = arguments()
parts = pl.col("email").str.to_lowercase().str.split_exact("@", 1).struct
frame = (
    scan(workload, source)
    .with_columns(
        pl.col("name").str.strip_chars().str.to_titlecase(),
        email=parts.field("field_0").str.slice(0, 1) + "***@" + parts.field("field_1"),
        price=pl.when(pl.col("qty") >= 10).then(pl.col("price") * 0.9).otherwise("price"),
    )
    .with_columns(pl.col("greeting").str.replace_all("###name###", pl.col("name"), literal=True))
)
write(workload, frame, target)
