"""dlt's incremental load of a folder of CSV files into Parquet."""

import csv
import os
import sys


def transform(row):
    row["id"], row["quantity"] = int(row["id"]), int(row["quantity"])
    row["email"] = row["email"].strip().lower()
    row["total"] = round(float(row["price"]) * row["quantity"], 2)
    return row


def main(drop, scratch):
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DLT_DATA_DIR"] = f"{scratch}/state"
    import dlt
    from dlt.sources.filesystem import filesystem

    @dlt.transformer(name="orders")
    def orders(files):
        for file in files:
            with file.open("rt", newline="") as text:
                yield list(csv.DictReader(text))

    files = filesystem(
        drop, file_glob="*.csv", incremental=dlt.sources.incremental("modification_date")
    )
    destination = dlt.destinations.filesystem(f"{scratch}/lake")
    pipeline = dlt.pipeline("load", destination=destination, dataset_name="shop")
    pipeline.run((files | orders).add_map(transform), loader_file_format="parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
