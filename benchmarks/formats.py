"""Each format in each direction, with no steps, beside the best library for it.

Writing converts the orders from Parquet, and reading converts that file back to Parquet.
"""

import json
import sys

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks import inputs
from benchmarks.measure import peak_mib, race
from benchmarks.pipelines import ROWLIFT

LIBRARIES = {
    "csv": "Polars",
    "tsv": "Polars",
    "csv.gz": "Polars",
    "csv.zst": "Polars",
    "fwf": "Polars",
    "jsonl": "Polars",
    "json": "Polars",
    "cbor": "cbor2",
    "parquet": "Polars",
    "arrow": "Polars",
    "xlsx": "XlsxWriter, calamine",
}
_LARGE = {"xlsx": 100_000}
_WIDTHS = {"id": 8, "name": 16, "email": 32, "country": 8, "sku": 7, "qty": 4, "price": 7}
_WIDTHS |= {"ordered": 11, "paid": 6, "greeting": 20}


def _commands(scratch, source, targets):
    settings = {
        side: {"widths": _WIDTHS}
        for side, path in (("input", source), ("output", targets[0]))
        if path.suffix == ".fwf"
    }
    (pipeline := scratch / "copy.yaml").write_text(json.dumps(settings | {"steps": []}))
    convert = [sys.executable, "-m", "benchmarks.peers.convert"]
    return {
        "rowlift": [*ROWLIFT, "run", pipeline, "-i", source, "-o", targets[0], "--quiet"],
        "library": [*convert, source, targets[1], json.dumps(_WIDTHS)],
    }


def _as_text(path):
    """Formats differ in the types that they keep, so whole floats compare as integers."""
    text = pl.all().cast(pl.String).str.strip_chars(" ").str.strip_suffix(".0")
    return pl.read_parquet(path).select(text)


def _both_ways(suffix, rows, settings):
    """The ratios for writing and reading. Each tool reads what the other wrote."""
    scratch = settings.scratch
    source = inputs.file(settings.inputs, "orders", rows, "parquet", settings.seed)
    written = [scratch / f"{tool}.{suffix}" for tool in ("ours", "theirs")]
    back = [scratch / f"{tool}-back.parquet" for tool in ("ours", "theirs")]
    writing = race(_commands(scratch, source, written), settings.repeat)
    reading = race(
        {
            "rowlift": _commands(scratch, written[1], back)["rowlift"],
            "library": _commands(scratch, written[0], back)["library"],
        },
        settings.repeat,
    )
    for path in back:
        assert_frame_equal(_as_text(path), _as_text(source))
    return [(times["rowlift"], times["library"] / times["rowlift"]) for times in (reading, writing)]


def run(settings):
    print("\nformats: rowlift's seconds, and its speed as a multiple of the library's")
    print(f"  {'':9}{'rows':>10}{'read':>16}{'write':>16}")
    for suffix, library in LIBRARIES.items():
        if settings.cases and suffix not in settings.cases:
            continue
        for rows in 100, max(100, round(_LARGE.get(suffix, 1_000_000) * settings.scale)):
            cells = "".join(
                f"{taken:8.2f} s{ratio:5.2f}x"
                for taken, ratio in _both_ways(suffix, rows, settings)
            )
            print(f"  {suffix:9}{rows:10,}{cells}  {library}", flush=True)


def array_memory(settings):
    """A JSON array on one line, of 200 MB and of 2 GB."""
    lines = inputs.file(settings.inputs, "orders", 100_000, "jsonl", settings.seed).read_bytes()
    block, scratch = lines.rstrip().replace(b"\n", b","), settings.scratch
    print("\narray-memory: rowlift's peak, all processes, from a JSON array to another")
    for megabytes in 200, 2000:
        with open(source := scratch / "in.json", "wb") as file:
            for count in range(max(1, round(megabytes * 1e6 * settings.scale / len(block)))):
                file.write((b"," if count else b"[") + block)
            file.write(b"]")
        peak = peak_mib(_commands(scratch, source, [scratch / "out.json"] * 2)["rowlift"])
        print(f"  {source.stat().st_size / 1e6:6,.0f} MB {peak:6,.0f} MiB", flush=True)
