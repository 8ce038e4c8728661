"""What a Parquet or Arrow file says about itself goes on to the output, while it is still true."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

OWN = {b"licence": b"CC-BY", b"day": b"1"}


def write(folder, name, metadata):
    table = pa.Table.from_pandas(pd.DataFrame({"email": ["a@b"]}))
    table = table.replace_schema_metadata(table.schema.metadata | metadata)
    (pq.write_table if name.endswith("parquet") else feather.write_feather)(
        table, folder.path / name
    )


def copied(folder, source, output, *steps):
    folder.pipeline(*steps)
    folder.run(source, output)
    read = pq.read_table if output.endswith("parquet") else feather.read_table
    return read(folder.path / output).schema.metadata or {}


@pytest.mark.parametrize("source", ["in.parquet", "in.arrow"])
@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_it_is_kept_except_for_other_programs_copies_of_the_schema(folder, source, output):
    write(folder, source, OWN | {b"org.apache.spark.sql.parquet.row.metadata": b"{}"})
    assert copied(folder, source, output) == OWN


def test_several_inputs_give_what_they_agree_on(folder):
    for day in b"1", b"2":
        write(folder, f"in{day.decode()}.parquet", OWN | {b"day": day})
    assert copied(folder, "in*.parquet", "out.parquet") == {b"licence": b"CC-BY"}
    assert pq.read_metadata(folder.path / "out.parquet").num_rows == 2


def test_it_is_left_out_if_it_could_quote_a_concealed_value(folder):
    write(folder, "in.parquet", {b"example": b"a@b"})
    mask = {"fields": {"email": {"type": "mask"}}}
    assert copied(folder, "in.parquet", "out.parquet", mask) == {}
