"""The orders workload into a new table, as a plain loop over the database's own client."""

import csv
import sys
from datetime import date

from benchmarks.functions import bulk_price, fill_greeting, mask_email, tidy_name
from benchmarks.workloads import ORDERS

SQL_TYPES = {"long": "bigint", "int": "bigint", "double": "double precision"}


def cleaned(header, reader, as_day):
    for cells in reader:
        row = dict(zip(header, cells, strict=True))
        row["id"], row["qty"], row["price"] = int(row["id"]), int(row["qty"]), float(row["price"])
        row["ordered"] = as_day(date.fromisoformat(row["ordered"]))
        row["paid"] = row["paid"] == "true"
        if row["qty"] < 1 or row["country"] == "XX":
            continue
        row["name"] = tidy_name(row["name"], row)
        row["email"] = mask_email(row["email"], row)
        row["greeting"] = fill_greeting(row["greeting"], row)
        row["price"] = bulk_price(row["price"], row)
        yield tuple(row.values())


def main(kind, source, address):
    with open(source, newline="") as lines:
        header = next(reader := csv.reader(lines))
        types = {name: SQL_TYPES.get(it, it) for name, it in ORDERS.types}
        columns = ", ".join(f"{name} {types.get(name, 'text')}" for name in header)
        create = f"CREATE TABLE theirs ({columns})"
        if kind == "postgres":
            import psycopg

            with psycopg.connect(address) as connection:
                connection.execute(create)
                with connection.cursor().copy("COPY theirs FROM STDIN") as copy:
                    for row in cleaned(header, reader, lambda day: day):
                        copy.write_row(row)
        else:
            import sqlite3

            with sqlite3.connect(address) as connection:
                connection.execute(create)
                insert = f"INSERT INTO theirs VALUES ({', '.join('?' * len(header))})"
                connection.executemany(insert, cleaned(header, reader, date.isoformat))


main(*sys.argv[1:])
