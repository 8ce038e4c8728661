"""Polars `map_elements`, streamed into its own partitioned sink. The last argument is the key."""

import shutil
import sys

import polars as pl

from benchmarks.peers import arguments
from benchmarks.peers.map_elements import apply
from benchmarks.peers.polars_frames import scan

workload, source, target = arguments()
shutil.rmtree(target, ignore_errors=True)
folder = pl.PartitionBy(target, key=sys.argv[4], include_key=False)
apply(workload, scan(workload, source)).sink_parquet(folder, mkdir=True)
