"""Steps over many records: `aggregate`, `sort`, `join`, `expect` and `sql`.

`keys` and `aggregates` define the results in plain Python. Workers turn each chunk into a piece
(`columns`), the supervisor keeps the pieces on disk (`spill`), and DuckDB groups or sorts them.
Only `columns` and `decoding` import Polars, so the supervisor never does.
"""
