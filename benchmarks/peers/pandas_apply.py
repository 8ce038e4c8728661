"""pandas: `map` for a function of one value, and `apply` along rows for the others."""

import pandas as pd

from benchmarks.peers import arguments

DTYPES = {"int": "int32", "long": "int64", "double": "float64", "boolean": "bool"}


def read(workload, path):
    types = {name: DTYPES[kind] for name, kind in workload.types if kind in DTYPES}
    if workload.format == "csv":
        text = dict.fromkeys(pd.read_csv(path, nrows=0).columns, "str")
        frame = pd.read_csv(path, dtype=text | types, keep_default_na=False, na_values=[""])
    elif workload.format == "jsonl":
        frame = pd.read_json(path, lines=True, dtype=types, precise_float=True)
    else:
        frame = pd.read_parquet(path)
    for name in (name for name, kind in workload.types if kind == "date"):
        frame[name] = pd.to_datetime(frame[name]).dt.date
    if workload.at_least:
        frame = frame[frame[workload.at_least[0]] >= workload.at_least[1]]
    if workload.unless:
        frame = frame[frame[workload.unless[0]] != workload.unless[1]]
    return frame


def applied(step, frame):
    function, field = step.load(), step.field
    if step.reads:
        return frame[[field, *step.reads]].apply(lambda row: function(row[field], row), axis=1)
    return frame[field].map(lambda value: function(value, None), na_action="ignore")


if __name__ == "__main__":
    workload, source, target = arguments()
    frame = read(workload, source)
    for step in workload.steps:
        frame[step.field] = applied(step, frame)
    if workload.format == "csv":
        frame.to_csv(target, index=False)
    elif workload.format == "jsonl":
        dates = {name: "str" for name, kind in workload.types if kind == "date"}
        frame.astype(dates).to_json(target, orient="records", lines=True, double_precision=15)
    else:
        frame.to_parquet(target, index=False)
