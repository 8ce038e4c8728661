import base64
import json
import os

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rowlift.model.errors import PipelineError, RowliftError
from rowlift.model.transformation import Transformation
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.lastmile.checks import check

KEY = bytes(range(32))
CSV = 'id;SSN;note\n1;"1;""2""\n3";"kept"\n2;;x\n3;"";y\n'
LINES = '{"n":1.10,"ssn":123,"cards":[{"no":"é"},{"no":null}]}\n{"n":2}\n'
WIDTHS = {"n_width": "4", "n_align": "right", "n_pad": "0", "s_width": "3"}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ROWLIFT_ENCRYPTION_KEY", KEY.hex())
    monkeypatch.setenv("IN_BASE64", base64.b64encode(KEY).decode())
    monkeypatch.setenv("SHORT", "hunter2")


@pytest.mark.parametrize(
    ("name", "options", "file", "text", "expected"),
    [
        ("JsonArray", {}, "a.jsonl", '{"a":1.10}\n\n[2]\n', '[\n  {"a":1.10},\n  [2]\n]\n'),
        ("JsonArray", {"minify": "true"}, "a.jsonl", "1\n" * 600, f"[{'1,' * 599}1]"),
        ("JsonArray", {}, "a.jsonl", "", "[\n]\n"),
        (
            "CsvHeader",
            {"header": "H{count:3}{x}", "trailer": "T{count}", "keepHeader": "false"},
            "a.csv",
            'h\r\n"a\nb"\r\nc\r\n',
            'H002{x}\r\n"a\nb"\r\nc\r\nT2\r\n',
        ),
        ("FixedWidth", WIDTHS, "a.csv", 'S,n\n"a,é",-5\n\n,7\n', "-005a,é\n0007   \n"),
        ("FixedWidth", WIDTHS | {"header": "true"}, "a.jsonl", '{"n":1.5}\n', "   ns  \n01.5   \n"),
        ("UpperCase", {}, "a.jsonl", '{"a":"é\\n","b":true}\n', '{"A":"É\\n","B":true}\n'),
    ],
    ids=lambda it: str(it)[:12],
)
def test_results(folder, run, name, options, file, text, expected):
    folder.write(file, text.encode())
    run(file, name, options=options)
    assert folder.read(file) == expected


@pytest.mark.parametrize(
    ("name", "options", "file", "text", "message"),
    [
        ("JsonArray", {}, "a.jsonl", "1\n{1\n", "a.jsonl:2: JsonArray: not valid JSON"),
        ("JsonArray", {}, "a.json", "[\n1\n]\n", "not JSON Lines"),
        ("FixedWidth", WIDTHS, "a.csv", "n,s\n1,a\n2,long\n", "a.csv:3: .*s has 4 characters"),
        ("FixedWidth", WIDTHS, "a.csv", 'n,s\n1,"\n"\n', "a.csv:2: .*line break"),
        ("FixedWidth", WIDTHS, "a.csv", "n,s,t\n1,a,b\n", '"t" has no width'),
        ("EncryptFields", {"fields": "snn"}, "a.csv", CSV, 'no field "snn"\n.*"SSN"'),
        ("EncryptFields", {"fields": "snn"}, "a.jsonl", LINES, '^a.jsonl: .*no field "snn"'),
        ("EncryptFields", {"fields": "s"}, "a.csv", "n,s\n1,a\n1,2,3\n", "a.csv:3: .*3 cells"),
        ("EncryptFields", {"fields": "s"}, "a.csv", 'n,s\n1,a\n1,"a"b\n', "a.csv:3: .*quote"),
        ("EncryptFields", {"fields": "s", "key": "$SHORT"}, "a.csv", CSV, "16, 24 or 32 bytes"),
        ("EncryptFields", {"fields": "l.snn"}, "a.jsonl", '{"l":[{"ssn":1}]}', 'no field "l.snn"'),
        ("EncryptFields", {"fields": "s"}, "a.jsonl", "{}\n", 'no field "s"'),
        ("EncryptFields", {"fields": "t"}, "a.csv", "n,s\n", 'no field "t"'),
        ("DecryptFields", {"fields": "ssn"}, "a.jsonl", LINES, "a.jsonl:1: .*not encrypted"),
    ],
    ids=lambda it: str(it)[:12],
)
def test_refusals(folder, run, name, options, file, text, message):
    folder.write(file, text.encode())
    with pytest.raises(RowliftError, match=message):
        run(file, name, options=options)
    assert folder.read(file) == text


@pytest.mark.parametrize(
    ("file", "text", "fields", "header"),
    [
        ("a.csv", CSV, "ssn", True),
        ("a.csv", "1,a\n2,b\n", "2", False),
        ("a.jsonl", LINES, "ssn, cards[].no", False),
    ],
)
def test_decryption_undoes_encryption(folder, run, file, text, fields, header):
    folder.write(file, text.encode())
    run(
        file,
        "EncryptFields",
        options={"fields": fields, "algorithm": "AES"},
        read={"header": header},
    )
    assert folder.read(file) != text
    run(
        file,
        "DecryptFields",
        options={"fields": fields, "key": "$IN_BASE64"},
        read={"header": header},
    )
    assert folder.read(file) == text


def test_a_value_is_bound_to_its_field_and_never_repeats(folder, run):
    folder.write("a.jsonl", [{"a": "x"}, {"a": "x"}])
    run("a.jsonl", "EncryptFields", options={"fields": "a"})
    first, second = (base64.b64decode(it["a"]) for it in folder.records("a.jsonl"))
    assert first[:12] != second[:12]
    assert json.loads(AESGCM(KEY).decrypt(first[:12], first[12:], b"a")) == "x"
    folder.write("a.jsonl", folder.read("a.jsonl").replace('"a"', '"b"'))
    with pytest.raises(RowliftError, match="under this name"):
        run("a.jsonl", "DecryptFields", options={"fields": "b"})
    assert os.listdir() == ["a.jsonl"]


@pytest.mark.parametrize("fields", ["l.ssn", "l[].ssn", "l.ssn[]", "l.ssn, l"])
def test_a_path_reaches_through_arrays_and_past_their_absence(folder, run, fields):
    one = {"ssn": "in the clear"}
    rows = [{"l": one}, {"l": [one, None, {}]}, {"l": [[one]]}, {"l": {"ssn": [one]}}]
    rows.append({"l": one, fields.split(",")[0]: one})
    folder.write("a.jsonl", rows)
    run("a.jsonl", "EncryptFields", options={"fields": fields})
    assert "in the clear" not in folder.read("a.jsonl")
    run("a.jsonl", "DecryptFields", options={"fields": fields})
    assert folder.records("a.jsonl") == rows


def test_a_key_in_another_case_is_encrypted_and_json_text_is_an_error(folder, run):
    folder.write("a.jsonl", [{"l": {"ssn": "in the clear"}}, {"L": {"SSN": "in the clear"}}])
    run("a.jsonl", "EncryptFields", options={"fields": "l.ssn"})
    assert "in the clear" not in folder.read("a.jsonl")
    folder.write("b.jsonl", [{"l": {"ssn": 1}}, {"l": '{"ssn": 2}'}])
    with pytest.raises(RowliftError, match=r"b\.jsonl:2: .*l is JSON text"):
        run("b.jsonl", "EncryptFields", options={"fields": "l.ssn"})


def test_a_key_with_other_punctuation_never_stays_readable(folder, run):
    folder.write("a.csv", "email,E-Mail\nin the clear,in the clear\n")
    folder.write("a.jsonl", [{"email": "in the clear", "e_mail": "in the clear"}])
    for name in "a.csv", "a.jsonl":
        run(name, "EncryptFields", options={"fields": "email"})
        assert "in the clear" not in folder.read(name)
    folder.write("b.jsonl", [{"email": 1}, {"e-mail": 2}])
    with pytest.raises(RowliftError, match=r'b\.jsonl:2: .*but has "e-mail"'):
        run("b.jsonl", "EncryptFields", options={"fields": "email"})


def test_the_columns_of_a_file_with_no_header_can_be_named(folder, run):
    folder.write("a.csv", "Ann,7\n")
    known = {"read": {"header": False}, "columns": ["s", "n"]}
    for field in "s", "1":
        run("a.csv", "EncryptFields", options={"fields": field}, **known)
        sealed, number = folder.read("a.csv").split(",")
        assert (len(base64.b64decode(sealed)), number) == (12 + 3 + 16, "7\n")
        run("a.csv", "DecryptFields", options={"fields": field}, **known)
    run("a.csv", "FixedWidth", options=WIDTHS, **known)
    assert folder.read("a.csv") == "0007Ann\n"


@pytest.mark.parametrize(
    ("name", "options", "format", "good", "bad", "message"),
    [
        ("EncryptFields", {"fields": "s", "key": "$UNSET"}, "csv", "nS", "nt", 'no field "s"'),
        ("DecryptFields", {"fields": "2"}, "tsv", "ns", "n", 'no field "2"'),
        ("EncryptFields", {"fields": "l[].s"}, "jsonl", "l", "s", "no field"),
        ("FixedWidth", WIDTHS, "csv", "sn", "nst", '"t" has no width'),
        ("FixedWidth", WIDTHS, "json", "n", "nt", '"t" has no width'),
    ],
)
def test_known_columns_are_checked_beforehand(name, options, format, good, bad, message):
    block = Transformation(class_name=name, options=options)
    check(block, format, StandardCatalog(), columns=list(good))
    with pytest.raises(PipelineError, match=message):
        check(block, format, StandardCatalog(), columns=list(bad))


def test_a_pipeline_names_the_columns_that_it_writes_with_no_header(folder):
    folder.write("a.jsonl", [{"s": "a"}, {"n": 7, "s": "b"}])
    block = {"className": "FixedWidth", "options": WIDTHS}
    folder.write("p.yaml", json.dumps({"output": {"header": False, "transformation": block}}))
    folder.command("run p.yaml -i a.jsonl -o b.csv")
    assert folder.read("b.csv") == "0000a  \n0007b  \n"
