"""A loop over records, with the csv module, orjson or pyarrow."""

from datetime import date

from benchmarks.peers import arguments

FROM_TEXT = {
    "int": int,
    "long": int,
    "double": float,
    "date": date.fromisoformat,
    "boolean": "true".__eq__,
}


def cleaned(workload, rows, converted):
    converters = [(name, FROM_TEXT[kind]) for name, kind in workload.types if kind in converted]
    functions = [(step.field, step.load()) for step in workload.steps]
    bounded, least = workload.at_least or (None, None)
    tested, unwanted = workload.unless or (None, None)
    for row in rows:
        for name, convert in converters:
            row[name] = convert(row[name])
        if (bounded and row[bounded] < least) or (tested and row[tested] == unwanted):
            continue
        for name, function in functions:
            row[name] = function(row[name], row)
        yield row


workload, source, target = arguments()
if workload.format == "csv":
    import csv

    with open(source, newline="") as lines, open(target, "w", newline="") as output:
        reader, writer = csv.reader(lines), csv.writer(output)
        writer.writerow(header := next(reader))
        rows = (dict(zip(header, cells, strict=True)) for cells in reader)
        writer.writerows(row.values() for row in cleaned(workload, rows, FROM_TEXT))
elif workload.format == "jsonl":
    import orjson

    with open(source, "rb") as lines, open(target, "wb") as output:
        for row in cleaned(workload, map(orjson.loads, lines), {"date"}):
            output.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
else:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(source)
    with pq.ParquetWriter(target, file.schema_arrow) as writer:
        for batch in file.iter_batches():
            rows = list(cleaned(workload, batch.to_pylist(), ()))
            writer.write_table(pa.Table.from_pylist(rows, file.schema_arrow))
