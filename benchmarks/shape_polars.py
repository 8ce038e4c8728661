"""The suite `shapes` with Polars `map_elements`: shape_polars.py CASE INPUT OUTPUT.

It works on a whole frame or, after a first argument of `stream`, streaming.
"""

import os
import sys
import warnings

import polars as pl

from benchmarks.peers.map_elements import mapped
from benchmarks.peers.polars_frames import DTYPES, scan, write
from benchmarks.shape_cases import CASES, KEEP_REJECTS


def read(case, path):
    """Typed, and with no record left out."""
    files = f"{path}/*" if os.path.isdir(path) else path
    return scan(case._replace(at_least=None, unless=None, format=case.format.split(".")[0]), files)


def nested(step):
    function, (root, *inner, last) = step.load(), step.field.split(".")
    column = pl.field(last).map_elements(lambda value: function(value, None), DTYPES[step.gives])
    for key in reversed(inner):
        column = pl.field(key).struct.with_fields(column)
    return pl.col(root).struct.with_fields(column)


def tried(frame, step):
    """The frame with the step applied, and the records on which its function raised."""
    function, errors = step.load(), []

    def call(value):
        try:
            return function(value, None)
        except Exception as error:
            errors.append(repr(error))

    results = frame[step.field].map_elements(call, DTYPES[step.gives])
    bad = frame.filter(results.is_null()).with_columns(reason=pl.Series(errors, dtype=pl.String))
    return frame.with_columns(results).filter(results.is_not_null()), bad


def apply(name, frame):
    """The good records, and a list of frames of bad ones."""
    warnings.simplefilter("ignore", pl.exceptions.PolarsInefficientMapWarning)
    case, rejects = CASES[name], []
    if case.at_least:
        valid = pl.col(case.at_least[0]) >= case.at_least[1]
        if name in KEEP_REJECTS:
            rejects.append(frame.filter(~valid).with_columns(reason=pl.lit("too small")))
        frame = frame.filter(valid)
    if case.unless:
        frame = frame.filter(pl.col(case.unless[0]) != case.unless[1])
    for step in case.steps:
        if name == "raising" and step.field == "email":
            frame, bad = tried(frame, step)
            rejects.append(bad)
        else:
            frame = frame.with_columns(nested(step) if "." in step.field else mapped(step))
    return frame, rejects


if __name__ == "__main__":
    name, source, target = sys.argv[-3:]
    frame = read(CASES[name], source)
    # Bad records are a second result, for which a lazy frame would be computed twice.
    streams = sys.argv[1] == "stream" and name not in KEEP_REJECTS
    frame, rejects = apply(name, frame if streams else frame.collect())
    write(CASES[name]._replace(format=CASES[name].to or CASES[name].format), frame, target)
    if rejects:
        pl.concat(rejects).write_ndjson(f"{target}.rejects.jsonl")
