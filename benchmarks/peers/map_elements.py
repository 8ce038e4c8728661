"""Polars `map_elements`, on a whole frame or, with a last argument of `stream`, streaming."""

import sys
import warnings

import polars as pl

from benchmarks.peers import arguments
from benchmarks.peers.polars_frames import DTYPES, scan, write


def mapped(step):
    function, field, gives = step.load(), step.field, DTYPES[step.gives]
    if not step.reads:
        return pl.col(field).map_elements(lambda value: function(value, None), gives)
    return pl.struct(field, *step.reads).map_elements(lambda row: function(row[field], row), gives)


def apply(workload, frame):
    warnings.simplefilter("ignore", pl.exceptions.PolarsInefficientMapWarning)
    for step in workload.steps:
        frame = frame.with_columns(mapped(step))
    return frame


if __name__ == "__main__":
    workload, source, target = arguments()
    frame = scan(workload, source)
    write(workload, apply(workload, frame if sys.argv[-1] == "stream" else frame.collect()), target)
