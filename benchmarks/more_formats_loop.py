"""The peer for `more_formats`: a careful loop over each format's best library."""

import sys

import orjson

ACCESS = (
    r'(?P<client>\S+) (?P<identity>\S+) (?P<user>\S+) \[(?P<time>[^\]]+)\] "(?P<method>\S+) '
    r'(?P<path>\S+) (?P<protocol>[^"]*)" (?P<status>\d{3}) (?P<bytes>\d+|-) '
    r'"(?P<referrer>[^"]*)" "(?P<agent>[^"]*)"(?: (?P<extra>.*))?'
)


def log(path):
    import re

    match = re.compile(ACCESS).match
    with open(path, encoding="utf-8") as file:
        for line in file:
            row = match(line).groupdict()
            for name in "identity", "user", "referrer":
                if row[name] == "-":
                    row[name] = None
            yield row


def xml(path):
    from lxml import etree

    nested = "nested" in path
    for _, element in etree.iterparse(path, tag="hit"):
        row = {child.tag: child.text for child in element}
        if nested:
            row["headers"] = {"header": [it.text for it in element[-1]]}
        yield row
        element.clear()
        if element.getprevious() is not None:
            del element.getparent()[0]


def avro(path):
    import fastavro

    with open(path, "rb") as file:
        yield from fastavro.reader(file)


def orc(path):
    from pyarrow.orc import ORCFile

    for batch in ORCFile(path).iter_batches():
        yield from batch.to_pylist()


def json(path):
    with open(path, "rb") as file:
        names, *rows = orjson.loads(file.read())
    return (dict(zip(names, cells, strict=False)) for cells in rows)


def zip_of_csv(path):
    import csv
    import io
    import zipfile

    with zipfile.ZipFile(path) as book, book.open("hits.csv") as file:
        rows = csv.reader(io.TextIOWrapper(file, newline=""))
        names = next(rows)
        for cells in rows:
            yield dict(zip(names, cells, strict=False))


def main(source, target):
    suffix = source.rpartition(".")[2]
    with open(target, "wb") as out:
        for row in globals()["zip_of_csv" if suffix == "zip" else suffix](source):
            if row["method"] == "HEAD":
                continue
            row["status"], row["bytes"] = int(row["status"]), int(row["bytes"])
            row["path"] = row["path"].split("?")[0].lower()
            row["failed"] = row["status"] >= 400
            row["robot"] = "bot" in row["agent"].lower()
            out.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    main(*sys.argv[1:])
