"""DuckDB with vectorised Python UDFs, which are faster than its row-at-a-time kind."""

from itertools import repeat

import duckdb
import pyarrow as pa

from benchmarks.peers import arguments

SQL = {"string": "VARCHAR", "long": "BIGINT"}
ARROW = {"string": pa.string(), "long": pa.int64(), "double": pa.float64(), "boolean": pa.bool_()}


def udf(step):
    function = step.load()

    def on_values(values):
        return pa.array(map(function, values.to_pylist(), repeat(None)), ARROW[step.gives])

    def on_rows(rows):
        return pa.array(
            [function(it[step.field], it) for it in rows.to_pylist()], ARROW[step.gives]
        )

    return on_rows if step.reads else on_values


workload, source, target = arguments()
database = duckdb.connect(config={"autoinstall_known_extensions": False})
readers = {
    "csv": lambda: database.read_csv(source, all_varchar=True),
    "jsonl": lambda: database.read_json(source),
    "parquet": lambda: database.read_parquet(source),
}
table = readers[workload.format]()
for name, kind in workload.types:
    table = table.project(f'* REPLACE (CAST("{name}" AS {SQL.get(kind, kind)}) AS "{name}")')
if workload.at_least:
    table = table.filter("{} >= {}".format(*workload.at_least))
if workload.unless:
    table = table.filter("{} != '{}'".format(*workload.unless))
for step in workload.steps:
    value = f'"{step.field}"'
    argument = f"struct_pack({value}, {', '.join(step.reads)})" if step.reads else value
    takes, gives = table.project(argument).types, SQL.get(step.gives, step.gives)
    database.create_function(
        f"on_{step.field}", udf(step), takes, gives, type="arrow", null_handling="special"
    )
    table = table.project(f"* REPLACE (on_{step.field}({argument}) AS {value})")
kind = workload.format.replace("jsonl", "json")
table.query("result", f"COPY result TO '{target}' (FORMAT {kind})")
