"""Converts a file with the best library for each format: convert.py INPUT OUTPUT [WIDTHS]."""

import json
import sys
from itertools import accumulate

import polars as pl

source, target = sys.argv[1:3]
widths = json.loads(sys.argv[3])


def read_cbor():
    import cbor2

    with open(source, "rb") as file:
        decoder, rows = cbor2.CBORDecoder(file), []
        try:
            while True:
                rows.append(decoder.decode())
        except cbor2.CBORDecodeEOF:
            return pl.LazyFrame(rows)


def write_cbor(frame):
    import cbor2

    with open(target, "wb") as file:
        file.writelines(map(cbor2.dumps, frame.collect().iter_rows(named=True)))


def read_xlsx():
    from python_calamine import CalamineWorkbook

    header, *rows = (
        CalamineWorkbook.from_path(source)
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    return pl.LazyFrame(rows, header, orient="row")


def write_xlsx(frame):
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    with Workbook(target, options | {"strings_to_urls": False}) as book:
        sheet, frame = book.add_worksheet(), frame.collect()
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, row)


def read_fixed():
    lines = pl.scan_csv(source, separator="\0", quote_char=None, infer_schema=False)
    starts = accumulate(widths.values(), initial=0)
    return lines.select(
        pl.nth(0).str.slice(start, width).str.strip_chars(" ").alias(name)
        for start, (name, width) in zip(starts, widths.items(), strict=False)
    )


def write_fixed(frame):
    cells = [pl.col(name).cast(pl.String).str.pad_end(width) for name, width in widths.items()]
    header = "".join(name.ljust(width) for name, width in widths.items())
    frame.select(pl.concat_str(cells).alias(header)).sink_csv(target, quote_style="never")


def read_csv(separator=","):
    return pl.scan_csv(source, separator=separator, infer_schema=False)


CODECS = {
    "csv": (read_csv, lambda frame: frame.sink_csv(target)),
    "tsv": (lambda: read_csv("\t"), lambda frame: frame.sink_csv(target, separator="\t")),
    "gz": (read_csv, lambda frame: frame.sink_csv(target, compression="gzip")),
    "zst": (read_csv, lambda frame: frame.sink_csv(target, compression="zstd")),
    "fwf": (read_fixed, write_fixed),
    "jsonl": (lambda: pl.scan_ndjson(source), lambda frame: frame.sink_ndjson(target)),
    "json": (lambda: pl.read_json(source).lazy(), lambda frame: frame.collect().write_json(target)),
    "cbor": (read_cbor, write_cbor),
    "parquet": (lambda: pl.scan_parquet(source), lambda frame: frame.sink_parquet(target)),
    "arrow": (lambda: pl.scan_ipc(source), lambda frame: frame.sink_ipc(target)),
    "xlsx": (read_xlsx, write_xlsx),
}

CODECS[target.rpartition(".")[2]][1](CODECS[source.rpartition(".")[2]][0]())
