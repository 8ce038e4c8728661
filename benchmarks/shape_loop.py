"""The suite `shapes` as a loop with the csv module or orjson: shape_loop.py CASE INPUT OUTPUT."""

import csv
import gzip
import sys
from io import BufferedReader
from itertools import islice
from pathlib import Path

import orjson

from benchmarks.shape_cases import CASES
from benchmarks.workloads import Step

# A date or a boolean that is written back as it came needs no converting.
_FROM_TEXT = {"int": int, "long": int, "double": float}


def cleaned(case, rows, reject):
    """Changes rows, but not what is nested in them. `reject` gets each bad one, and why."""
    steps = [(*step.field.rpartition(".")[::2], step.load()) for step in case.steps]
    steps = [(path.split(".") if path else (), key, function) for path, key, function in steps]
    bounded, least = case.at_least or (None, None)
    tested, unwanted = case.unless or (None, None)
    for row in rows:
        if bounded and row[bounded] < least:
            reject(row, "too small")
        elif not tested or row[tested] != unwanted:
            try:
                for path, key, function in steps:
                    holder = row
                    for outer in path:
                        holder[outer] = holder = holder[outer].copy()
                    holder[key] = function(holder[key], row)
            except Exception as error:
                reject(row, repr(error))
            else:
                yield row


def csv_rows(case, paths):
    converters = [(name, _FROM_TEXT[kind]) for name, kind in case.types if kind in _FROM_TEXT]
    for path in paths:
        with path.open(newline="") as lines:
            header = next(reader := csv.reader(lines))
            for cells in reader:
                row = dict(zip(header, cells, strict=True))
                for name, convert in converters:
                    row[name] = convert(text) if (text := row[name]) else None
                yield row


def inlined_orders(rows):
    for row in rows:
        if row["qty"] < 1 or row["country"] == "XX":
            continue
        row["name"] = name = row["name"].strip().title()
        user, domain = row["email"].lower().split("@")
        row["email"] = user[:1] + "***@" + domain
        row["greeting"] = row["greeting"].replace("###name###", name)
        if row["qty"] >= 10:
            row["price"] *= 0.9
        yield row


def inlined_events(rows):
    for row in rows:
        user, page = row["user"], row["context"]["page"]
        name, domain = user["email"].lower().split("@")
        user["email"] = name[:1] + "***@" + domain
        page["url"] = page["url"].split("?")[0]
        yield row


def inlined_messages(rows):
    for row in rows:
        row["device"] = row["device"].upper()
        reading = row["reading"]
        reading["temp"] = round(reading["temp"] * 1.8 + 32, 1)
        yield row


_INLINED = {"orders": inlined_orders, "events": inlined_events, "messages": inlined_messages}
"""By input, the steps as a careful programmer would write them out."""


def write_parquet(rows, target):
    import polars as pl

    batches = iter(lambda: list(islice(rows, 10_000)), [])
    pl.concat(map(pl.from_dicts, batches)).write_parquet(target)


def json_lines(case, source, target, reject):
    opener = gzip.open if source.suffix == ".gz" else open
    with BufferedReader(opener(source, "rb"), 1 << 20) as lines:
        rows = map(orjson.loads, lines)
        if case.transformer:
            return write_parquet(map(Step("", case.transformer).load(), rows), target)
        inlined = _INLINED.get(case.data)
        dumps, newline = orjson.dumps, orjson.OPT_APPEND_NEWLINE
        with target.open("wb", 1 << 20) as output:
            write = output.write
            for row in inlined(rows) if inlined else cleaned(case, rows, reject):
                write(dumps(row, option=newline))


def main(case, source, target, rejects):
    def reject(row, reason):
        entry = {"record": row, "reason": reason}
        rejects.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))

    if case.format != "csv":
        return json_lines(case, source, target, reject)
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    rows = cleaned(case, csv_rows(case, paths), reject)
    with target.open("w", newline="") as output:
        writer, first = csv.writer(output), next(rows)
        writer.writerows([first, first.values()])
        writer.writerows(map(dict.values, rows))


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    with open(f"{target}.rejects.jsonl", "wb") as file:
        main(CASES[name], Path(source), Path(target), file)
