"""The orders workload into a new table or out of one, as a plain loop over the quickest client.

For MySQL and MariaDB that is asyncmy, which beat mysqlclient, PyMySQL and MySQL's own connector.
"""

import csv
import sys
from datetime import date
from itertools import islice
from urllib.parse import urlsplit

from benchmarks.functions import bulk_price, fill_greeting, mask_email, tidy_name
from benchmarks.workloads import ORDERS

SQL_TYPES = {"long": "bigint", "int": "bigint", "double": "double precision"}
BATCH = 20_000


def parsed(header, reader, as_day):
    for cells in reader:
        row = dict(zip(header, cells, strict=True))
        row["id"], row["qty"], row["price"] = int(row["id"]), int(row["qty"]), float(row["price"])
        row["ordered"] = as_day(date.fromisoformat(row["ordered"]))
        row["paid"] = row["paid"] == "true"
        yield row


def cleaned(rows):
    for row in rows:
        if row["qty"] < 1 or row["country"] == "XX":
            continue
        row["name"] = tidy_name(row["name"], row)
        row["email"] = mask_email(row["email"], row)
        row["greeting"] = fill_greeting(row["greeting"], row)
        row["price"] = bulk_price(row["price"], row)
        yield tuple(row.values())


def batches(rows):
    return iter(lambda: list(islice(rows, BATCH)), [])


def on_mysql(address, work):
    import asyncio

    import asyncmy

    async def run():
        url = urlsplit(address)
        link = await asyncmy.connect(host=url.hostname, port=url.port, user="root", db="test")
        await work(link)
        await link.commit()
        await link.ensure_closed()

    asyncio.run(run())


def load(kind, source, address):
    with open(source, newline="") as lines:
        header = next(reader := csv.reader(lines))
        types = {name: SQL_TYPES.get(it, it) for name, it in ORDERS.types}
        columns = ", ".join(f"{name} {types.get(name, 'text')}" for name in header)
        create = f"CREATE TABLE theirs ({columns})"
        insert = f"INSERT INTO theirs VALUES ({', '.join('?' * len(header))})"
        rows = cleaned(
            parsed(header, reader, date.isoformat if kind == "sqlite" else lambda it: it)
        )
        if kind == "postgres":
            import psycopg

            with psycopg.connect(address) as connection:
                connection.execute(create)
                with connection.cursor().copy("COPY theirs FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
        elif kind == "sqlite":
            import sqlite3

            with sqlite3.connect(address) as connection:
                connection.execute(create)
                connection.executemany(insert, rows)
        elif kind == "duckdb":
            import duckdb
            import pyarrow as pa

            with duckdb.connect(address) as connection:
                connection.execute(f"BEGIN; {create}")
                for batch in batches(rows):
                    connection.register("batch", pa.table(list(zip(*batch, strict=True)), header))
                    connection.execute("INSERT INTO theirs FROM batch")
                connection.execute("COMMIT")
        else:

            async def work(link):
                await (cursor := link.cursor()).execute(f"{create} CHARSET utf8mb4")
                for batch in batches(rows):
                    await cursor.executemany(insert.replace("?", "%s"), batch)

            on_mysql(address, work)


def extract(kind, target, address):
    with open(target, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")

        def write(description, batch):
            header = [it[0] for it in description]
            if not file.tell():
                writer.writerow(header)
            writer.writerows(cleaned(dict(zip(header, it, strict=True)) for it in batch))

        if kind == "duckdb":
            import duckdb

            result = duckdb.connect(address, read_only=True).execute("SELECT * FROM raw")
            while batch := result.fetchmany(BATCH):
                write(result.description, batch)
        else:
            from asyncmy.cursors import SSCursor

            async def work(link):
                await (cursor := link.cursor(SSCursor)).execute("SELECT * FROM raw")
                while batch := await cursor.fetchmany(BATCH):
                    write(cursor.description, batch)

            on_mysql(address, work)


{"load": load, "extract": extract}[sys.argv[1]](*sys.argv[2:])
