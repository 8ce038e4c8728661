import os
import random
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from rowlift.io.formats.xml import markup, reader
from rowlift.io.formats.xml.names import local_name, xml_name
from rowlift.model.columns import Table, column_of
from rowlift.model.errors import RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import Limits
from tests.io.formats.text_files import codes, outcome, read, write

FEED = """<?xml version="1.0"?>
<!DOCTYPE feed SYSTEM "never-opened.dtd" [<!ELEMENT feed ANY> <!-- it's ] > -->]>
<feed xmlns="urn:a" xmlns:m="urn:m" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
  <title>No <![CDATA[<item>]]> record</title><!-- <item/> -->
  <m:list>
    <item id="007" note='a/>b'>
      <title> A &amp; &#233; </title><m:title>other</m:title>
      <tag>x</tag><price unit="EUR">1.50</price><tag>y</tag>
    </item>
    <!-- </item> -->
    <m:item><item><![CDATA[</item>]]></item><gone i:nil="true"/><empty/></m:item>
    <item><item>inner</item>Hello <b>you</b>!</item>
    <other><item>not at the path</item></other>
    <item>alone</item><item/>
  </m:list>
</feed>
"""
ITEMS = [
    {
        "@id": "007",
        "@note": "a/>b",
        "title": " A & é ",
        "{urn:m}title": "other",
        "tag": ["x", "y"],
        "price": {"@unit": "EUR", "#text": "1.50"},
    },
    {"item": "</item>", "gone": None, "empty": None},
    {"item": "inner", "b": "you", "#text": "Hello !"},
    {"#text": "alone"},
    {},
]
FLAT = "<l>\n" + "<r id=\"1\" k=''><a>x &lt; é</a>\n <b/><c>2</c></r>\n" * 8 + "</l>"


def xml(data, **options):
    return read(data, format="xml", **options)


@pytest.mark.parametrize("size", [1, 50, 1 << 20])
def test_records_whatever_their_namespace_and_the_chunks(size):
    result = xml(FEED, records="list.item", limits=Limits(chunk_bytes=size))
    assert (result.rows, result.lines, result.rejects) == (ITEMS, [6, 11, 12, 14, 14], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "cp1252"])
@pytest.mark.parametrize("columnar", [False, True])
def test_what_pandas_and_lxml_write(encoding, columnar):
    rows = [{"id": "01", "name": 'é & "<x>"'}, {"id": "2", "name": None}] * 3
    tree = etree.fromstring(pd.DataFrame(rows).to_xml(index=False).encode())
    data = etree.tostring(tree, encoding=encoding, xml_declaration=True)
    assert xml(data, columnar=columnar).rows == rows


def test_a_malformed_record_is_a_reject_that_replays(folder):
    folder.write("in.xml", '<l xmlns:p="u">\n<r><p:a>1 & 2</p:a></r>\n<r><a>3</r>\n<r><a/></r></l>')
    folder.pipeline()
    folder.run("in.xml")
    rejects = folder.records("rejects.jsonl")
    assert ([it["line"] for it in rejects], folder.records("out.jsonl")) == ([2, 3], [{"a": None}])
    assert "write & as &amp;" in rejects[0]["errors"][0]["message"]
    folder.write("again.jsonl", [rejects[0] | {"raw": rejects[0]["raw"].replace("&", "&amp;")}])
    folder.run("again.jsonl", "rest.jsonl", input_format="rejects")
    assert folder.records("rest.jsonl") == [{"a": "1 & 2"}]


def test_draft_finds_the_lists_and_the_schema_makes_them(folder):
    line = "<line><n>%d</n></line>"
    one, two = f"<o id='1'><ls>{line % 5}</ls></o>", f"<o id='2'><ls>{line % 6}{line % 7}</ls></o>"
    folder.write("in.xml", f"<os>{one}{two}</os>")
    folder.write("p.yaml", folder.command("draft in.xml").stdout)
    folder.run("in.xml")
    assert folder.records("out.jsonl") == [
        {"@id": 1, "ls": {"line": [{"n": 5}]}},
        {"@id": 2, "ls": {"line": [{"n": 6}, {"n": 7}]}},
    ]


@pytest.mark.parametrize(
    ("data", "records", "said"),
    [
        ("<l>\n<r/>\n<r><a>", None, ":3: the file ends before"),
        ("<l>\n<r/>\n", None, ":3: the file ends before"),
        ("<l>\n<r/>\n</m></l>", None, ":3: expected </l>, found </m>"),
        ("<l>\n<r a='<'/></l>", "r", ":2: this is not a well-formed tag"),
        ("a,b\n", None, ":1: there is text outside"),
        ("<l><h/><r/><r/></l>", None, "not clear.*set input.records to l.r$"),
        ("<s><b><r/><r/></b></s>", None, "not clear.*set input.records to s.b.r$"),
        ("<l>" + "<r/>" * 200 + "<x/></l>", None, "l.x is not like the records"),
        ("<l><r/><r/></l>", "l.row", 'no element "l.row".*to l.r$'),
        ('<!DOCTYPE l [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><l><r>&b;</r></l>', None, "entities"),
        ('<!DOCTYPE l [<!ENTITY a SYSTEM "own.txt">]><l><r>&a;</r></l>', None, "entities"),
        ("<a>" * 300, "r", "nested too deeply"),
    ],
)
def test_a_document_that_cannot_be_read_gives_its_place(data, records, said):
    with pytest.raises(RunError, match=f"(?s){said}"):
        xml(data, records=records)


def test_limits_and_empty_lists():
    assert xml("<l/>").rows == xml("<s><h>1</h><l>\n</l></s>", records="l.r").rows == []
    assert codes(xml(f"<l><r>{'<a>' * 5000}{'</a>' * 5000}</r></l>", records="r")) == [
        (1, "nesting")
    ]
    with pytest.raises(RunError, match="longer than"):
        xml(f"<l><r>{'x' * 999}</r></l>", limits=Limits(record_bytes=500))


@pytest.mark.parametrize(("document", "records"), [(FEED, "list.item"), (FLAT, "l.r")])
def test_damaged_documents_against_lxml(document, records, monkeypatch):
    monkeypatch.setattr(reader, "_LEAST_TEMPLATED_BYTES", 200)

    def attempt(**options):
        try:
            return outcome(xml(bytes(data), records=records, **options))
        except RunError as error:
            return error.cause, error.place.line

    draw, (holder, name) = random.Random(1), records.split(".")
    pieces = [
        *(bytes([it]) for it in b"<>/&\"' \n\xff\1x"),
        b"<!--",
        b"]]>",
        b"&#65;",
        b"<a/>",
        b"",
    ]
    for _ in range(int(os.environ.get("ROWLIFT_FUZZ_ROUNDS", 100))):
        data = bytearray(document.encode())
        for _ in range(draw.randrange(1, 3)):
            at = draw.randrange(document.index(f"{holder}>"), len(data))
            data[at : at + draw.randrange(3)] = draw.choice(pieces)
        whole = attempt()
        assert attempt(columnar=True) == whole == attempt(limits=Limits(chunk_bytes=90)), data
        try:
            tree = etree.fromstring(bytes(data))
        except etree.XMLSyntaxError:
            continue
        if count := len(tree.xpath(f"//*[local-name()='{holder}']/*[local-name()='{name}']")):
            assert (len(whole[0]), whole[2]) == (count, []), data


def drawn_element(draw, name, depth):
    def text():
        odd = draw.choice(["&amp;lt;", "&#65;", "<![CDATA[<]]>", "\r\n", "\t", "é", "'", ">", "&"])
        return draw.choice(["", " ", "x", "x y", odd if draw.random() < 0.2 else "z"])

    names = ["id", "k", "p:k" if draw.random() < 0.01 else "p:v"]
    attributes = "".join(f' {it}="{text()}"' for it in names if draw.random() < 0.15)
    names = [it for it in ["a", "b", "p:c"][: depth * 2] for _ in range(draw.choice([0, 1, 1, 2]))]
    if draw.random() < 0.05:
        names = draw.choices(["a", "b", "r", "c"], k=3)
    gap = draw.choice(["", "\n  "] * 20 + ["mixed", "<!-- -->"])
    inside = "".join(gap + drawn_element(draw, it, max(depth - 1, 0)) for it in names) or text()
    return f"<{name}{attributes}>{inside}</{name}>" if inside else f"<{name}{attributes}/>"


def test_a_template_gives_what_the_parser_gives(monkeypatch):
    draw, parsed = random.Random(2), []
    parse, total = reader.records_in, 0
    monkeypatch.setattr(
        reader, "records_in", lambda *a, **k: (it := parse(*a, **k), parsed.extend(it))[0]
    )
    monkeypatch.setattr(reader, "_LEARNT_RECORDS", 4)
    templated = 0
    for _ in range(int(os.environ.get("ROWLIFT_FUZZ_ROUNDS", 100))):
        records = "\n".join(drawn_element(draw, "r", 2) for _ in range(8))
        data = f'<l xmlns:p="u">{records}</l>'.replace('"<![CDATA[<]]>', '"')
        results = []
        for least in 1 << 20, 0:
            parsed.clear()
            monkeypatch.setattr(reader, "_LEAST_TEMPLATED_BYTES", least)
            results.append(xml(data, records="l.r"))
        # As text, the order of the keys is compared too.
        assert repr(outcome(results[0])) == repr(outcome(results[1])), data
        if not results[1].rejects:
            templated, total = templated + 8 - len(parsed), total + 8
    assert templated > total / 10


def test_a_plain_run_ends_where_the_pairing_of_all_tags_does():
    draw, plain = random.Random(3), 0
    odd = [*b"<r> </r> <r/> <rr> </rr> <!-- --> <? ?> < </ r> /r> x ! ?".split(), b"</r >", b"<r "]
    for _ in range(3000):
        pieces = [draw.choice([b"<r>", b'<r k="/r>">']), b"<a>r</a>", b"</r>", b"\n"] * 3
        for _ in range(draw.randrange(3)):
            pieces.insert(draw.randrange(1, len(pieces)), draw.choice(odd))
        data = b"".join(pieces)
        if end := markup._plain_run_end(data, 0, b"r", draw.randrange(len(data) + 9)):
            assert markup._patterns(b"r").run.match(data, 0, end).end() == end, data
            plain += 1
    assert plain > 1000


@pytest.mark.parametrize("odd", ["", "<r><a>1 & 2</a></r>"])
def test_a_large_sample_is_the_first_readable_records(odd, monkeypatch):
    monkeypatch.setattr(reader, "_LEAST_TEMPLATED_BYTES", 0)
    records = [f"<r><a>{n}</a><b/></r>" for n in range(200)]
    records.insert(80, odd)
    sample = xml(f"<l>{''.join(records)}</l>", wanted=Wanted(sample_rows=100)).sample
    assert sample.rows == [{"a": str(n), "b": None} for n in range(100)]


@pytest.mark.parametrize("width", [1, 40])
def test_flat_records_take_the_column_lane(folder, width):
    fields = "".join(f"<f{n}>{n} &amp;lt;</f{n}>\r\n" for n in range(width))
    odd = fields.replace("0 ", "&#65;", 1)
    folder.write("in.xml", f"<l>{f'<r>{fields}</r>' * 9}<r>{odd}</r></l>")
    folder.pipeline({"fields": {"f0": {"code": "def transform(value, row): return value * 2"}}})
    rows, _ = folder.both_lanes("in.xml")
    assert (rows[0]["f0"], rows[9]["f0"], len(rows[0])) == ("0 &lt;0 &lt;", "A&lt;A&lt;", width)


def test_lxml_reads_what_is_written():
    rows = [
        {"first name": "<é>&\r", "@id": 'a"\n', "n": Decimal("1.50"), "day": date(2024, 1, 2)},
        {"tag": ["x", None], "price": {"@unit": "EUR", "#text": 2}, "ok": True, "@no": None},
        {"bad": "\0"},
        {"grid": [[1]]},
    ]
    data, refused = write(rows, format="xml", records="shop.list.item")
    first, second = etree.fromstring(data).xpath("/shop/list/item")
    assert first.attrib == {"id": 'a"\n'}
    assert [(it.tag, it.text) for it in first] == [
        ("first_x0020_name", "<é>&\r"),
        ("n", "1.50"),
        ("day", "2024-01-02"),
    ]
    assert etree.tostring(second).strip() == (
        b'<item><tag>x</tag><tag/><price unit="EUR">2</price><ok>true</ok></item>'
    )
    assert [(at, it.field) for at, it in refused] == [(2, "bad"), (3, "grid")]
    assert len(etree.fromstring(write([], format="xml")[0])) == 0
    assert xml(write(ITEMS, format="xml")[0]).rows == ITEMS


@given(st.lists(st.tuples(st.text(), st.none() | st.text('a&"\t\n\r'), st.floats()), min_size=1))
def test_a_table_is_written_as_its_rows_are(cells):
    columns = zip(["a b", "@c", "d"], zip(*cells, strict=True), strict=True)
    table = Table({name: column_of(list(it)) for name, it in columns}, len(cells))
    assert write(table, format="xml") == write(table.rows(), format="xml")


@given(st.text(min_size=1) | st.text("_x0A: ", min_size=1))
def test_any_key_comes_back(key):
    assert local_name(etree.fromstring(f"<{xml_name(key)}/>").tag) == key
