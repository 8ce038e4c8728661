"""How text is cut into records, whatever the size of a batch."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.engine.watch import RECORD, unwatched
from rowlift.io.formats.delimited.dialect import Dialect
from rowlift.io.formats.delimited.records import Framer
from rowlift.io.formats.text_table import count_lines
from rowlift.model.specs import ReadOptions
from rowlift.runtime.lastmile import records
from rowlift.runtime.lastmile.orders import OriginalFile


def read(folder, text, size, **options):
    path = str(folder.write("in", text.encode()))
    original = OriginalFile(path, (path,), ReadOptions(format="csv", header=False, **options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "CHUNK_BYTES", size)
        patch.setattr(records, "BATCH_BYTES", size // 4 + 1)
        found = records.TextRecords(original, unwatched())
        return [(found.mark[RECORD], record) for record in found]


@given(st.text('a,"" \r\né', max_size=60), st.integers(1, 70))
def test_any_text_is_cut_as_the_reader_cuts_it(folder, text, size):
    framer, expected, start = Framer(text, Dialect(",")), [], 0
    while start < len(text):
        end, following, _ = framer.frame(start)
        expected.append((count_lines(text[:start]) + 1, text[start:end]))
        start = following
    assert read(folder, text, size, delimiter=",") == expected


@given(st.lists(st.tuples(st.text('a"\n'), st.text('b;"\n')), max_size=8), st.sampled_from(",;\t"))
def test_the_delimiter_comes_from_the_first_line(folder, rows, delimiter):
    rows = [["one", "two"], *map(list, rows)]
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    found = [record for _, record in read(folder, buffer.getvalue(), 16)]
    assert [next(csv.reader([it], delimiter=delimiter)) for it in found] == rows
