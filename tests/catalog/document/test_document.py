import contextlib
import json
import math
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.catalog.document import parse, read
from rowlift.model.errors import PipelineError, Place
from tests.catalog.document.error_cases import error_cases


def value(text, **options):
    return parse(text, "p.yaml").value(**options)


def refusal(load, *arguments):
    with pytest.raises(PipelineError) as caught:
        load(*arguments)
    return str(caught.value)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("p.yaml")


@pytest.mark.parametrize(("text", "error"), error_cases(Path(__file__).with_name("errors.txt")))
def test_error(text, error):
    assert refusal(parse, text, "p.yaml") == error


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", 7),
        ("-7", -7),
        ("0x1F", 31),
        ("0o17", 15),
        ("1.50", 1.5),
        ("1e3", 1000.0),
        ("-.inf", -math.inf),
        ("TRUE", True),
        ("~", None),
        ("", None),
        ('"7"', "7"),
        ("!!str 7", "7"),
        ('!!int "7"', 7),
        ('"\\ud83d\\ude00"', "😀"),
        ('"“quoted”"', "“quoted”"),
    ],
)
def test_typed_scalar(text, expected):
    found = value(f"a: {text}")["a"]
    assert (type(found), found) == (type(expected), expected)


@pytest.mark.parametrize(
    "text",
    [
        *("NO", "yes", "on", "2024-01-31", "12:30:00", "007", "00.5", "+49", "1_000", "1.2.3"),
        *("1e999", "٣", "=", "“Big” orders", "Joe’s", "10\u00a0kg"),
        pytest.param("9" * 5000, id="huge"),
    ],
)
def test_scalar_that_stays_text(text):
    assert value(f"%YAML 1.1\n---\na: {text}") == value(f"a: {text}") == {"a": text}


@pytest.mark.parametrize("text", ["007", "1.10", "1e3", "null", "True"])
def test_text_is_as_written(text):
    assert parse(f"a: {text}", "p.yaml").require("a").text() == text


def test_exact_fractions_keep_every_digit():
    digits = "0.10000000000000000000000000000000000010"
    assert str(value(f"[{digits}]", exact=True)[0]) == digits
    assert value("[2, 2.0]", exact=True) == [2, Decimal("2.0")]


def test_keys_are_text():
    assert list(value("{2024: a, null: b, 007: c, true: d}")) == ["2024", "null", "007", "true"]


def test_written_keys_win_over_merged_ones_and_earlier_merges_over_later():
    found = value("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2, w: 2}\nc: {x: 3, <<: [*a, *b], w: 3}")
    assert found["c"] == {"x": 3, "y": 1, "z": 2, "w": 3}
    assert value('"<<": a') == {"<<": "a"}


def test_aliases_give_separate_containers():
    first, second = value("[&a [1], *a]")
    assert first == second == [1]
    assert first is not second


def test_places():
    root = parse("# é\nnäme:   'a b'\ncode: |\n  x\n", "p.yaml")
    assert root.require("näme").place == Place("p.yaml", 2, 9, 5, "näme:   'a b'")
    assert root.require("näme").heading == Place("p.yaml", 2, 1, 4, "näme:   'a b'")
    assert (root.require("näme").first_line, root.require("code").first_line) == (2, 4)


def test_a_long_line_is_cut_around_the_place():
    place = parse("{a: " + "x" * 5000 + ", key: 1}", "p.yaml").require("key").heading
    assert len(place.text) <= 160
    assert place.text[place.column - 1 :][: place.width] == "key"


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfa: 1\ncode: |\n  x\n  \ty\n",
        b"a: 1\r\ncode: |\r\n  x\r\n  \ty\r\n",
        b"a: 1\rcode: |\r  x\r  \ty\r",
        b"a:\t1\t# one\n\t\n\t# two\ncode:\t|\n  x\n  \ty\n",
        b"---\na      : 1   \ncode: |\n  x\n  \ty\n---\n",
        b'{\n\t"a":1,\n\t"code": "x\\n\\ty\\n",\n}',
    ],
)
def test_ways_of_saving(file, data):
    file.write_bytes(data)
    assert read(file).value() == {"a": 1, "code": "x\n\ty\n"}


@pytest.mark.parametrize(
    ("data", "cause", "fix"),
    [
        (b"a: 1\nb: caf\xe9", "2: the text is not UTF-8 (byte 0xE9)", "save the file as UTF-8"),
        ("a: 1".encode("utf-16"), "1: the text is not UTF-8 (byte 0xFF)", "save the file as UTF-8"),
        (b"a\0:\0", "1: the control character U+0000 cannot stand in YAML", "save it as UTF-8"),
        (
            "a: 1\nb: 'x\u2028y'".encode(),
            "2: the control character U+2028 cannot stand in YAML",
            'remove it, or write "\\u2028" in double quotes',
        ),
    ],
)
def test_bad_bytes(file, data, cause, fix):
    file.write_bytes(data)
    assert refusal(read, file) == f"p.yaml:{cause}\n  fix: {fix}"


def test_missing_file(file):
    expected = "p.yaml: cannot read: No such file or directory\n  fix: check the path"
    assert refusal(read, file) == expected


def test_size_limit(file):
    file.write_text("a: " + "x" * 97)
    assert read(file, 100).value() == {"a": "x" * 97}
    assert refusal(read, file, 99) == (
        "p.yaml: the file is larger than the limit of 99 bytes\n"
        "  fix: move data out of it, or raise the limit with --set limits.pipeline_bytes=SIZE"
    )


@pytest.mark.parametrize("level", ["[*a{0}, *a{0}]", "{{x: {{<<: *a{0}}}, y: {{<<: *a{0}}}}}"])
def test_aliases_count_towards_the_size(level):
    lines = ["a0: &a0 {k: v}", *(f"a{n + 1}: &a{n + 1} {level.format(n)}" for n in range(60))]
    cause = "with its aliases written out, the file is larger than the limit of 4 MiB"
    assert cause in refusal(parse, "\n".join(lines), "p.yaml")


def test_nesting_at_the_limit():
    assert value("[" * 200 + "]" * 200) == json.loads("[" * 200 + "]" * 200)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 201 + "]" * 201,
        "{a: " * 100_000,
        "- " * 100_000,
        "- &a " + "[" * 150 + "]" * 150 + "\n- " + "[" * 50 + "*a" + "]" * 50,
    ],
    ids=["brackets", "braces", "dashes", "aliases"],
)
def test_nesting_past_the_limit(text):
    assert "the nesting is deeper than the limit of 200 levels" in refusal(parse, text, "p.yaml")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=9), inner),
    max_leaves=12,
)


@given(JSON, st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json(data, indent):
    assert repr(value(json.dumps(data, indent=indent))) == repr(data)


PIECES = [
    *"[]{},:-?#|>'\"\\\t\n\r !%@`“\u00a0\ufeff",
    *("a", "1", ": ", "- ", "\n  ", "&a ", "*a ", "<<: ", "---\n", "...\n", "!!str ", "|2-\n"),
    *("%YAML 1.", "%TAG ! ", "\\u", "d800", "!<", "%ff"),
]


@settings(max_examples=max(settings().max_examples, 1500))
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(PipelineError):
        assert repr(value(text)) == repr(value(text.replace("\r\n", "\n")))
