"""The suite `wide` as a loop with the csv module or orjson: wide_loop.py CASE INPUT OUTPUT."""

import csv
import sys
from pathlib import Path

import orjson

from benchmarks.wide_cases import CASES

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


def main(case, source, target, rejects):
    def reject(row, reason):
        entry = {"record": row, "reason": reason}
        rejects.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))

    if case.format == "jsonl":
        with source.open("rb") as lines, target.open("wb") as output:
            for row in cleaned(case, map(orjson.loads, lines), reject):
                output.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        return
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
