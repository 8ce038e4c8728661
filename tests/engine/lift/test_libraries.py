"""Library calls inside lifted functions, against CPython."""

import base64
import hashlib
import hmac
import html
import ipaddress
import json
import random
import uuid
import zlib
from datetime import UTC, datetime, timedelta, timezone
from urllib import parse
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.lift import NotLiftable, lift_field
from rowlift.model.functions import Loaded
from tests.engine.lift.harness import FLOATS, INTS, STRATEGIES, TEXTS, agree, define, table_of

NAMES = {it.__name__: it for it in (base64, hashlib, hmac, html, ipaddress, json, uuid, zlib)}
NAMES |= {name: getattr(parse, name) for name in parse.__all__}
NAMES |= {"pd": pd, "ZoneInfo": ZoneInfo, "datetime": datetime, "timedelta": timedelta, "UTC": UTC}
NAMES |= {"BERLIN": ZoneInfo("Europe/Berlin"), "HOWE": ZoneInfo("Australia/Lord_Howe")}


def pieces(*parts):
    return st.lists(st.sampled_from(parts), max_size=7).map("".join)


QUERIES = pieces("a=", "a=1", "b=", "&", "&", "=", "a", "x+y", "%61", "%e9", "%", ";", "é", "\n")
URLS = st.builds(
    "{}{}{}".format,
    st.sampled_from(["http://", "https://", "a+b://", "HTTP://", "//", " http://", "", "a:"]),
    st.sampled_from(["h", "A.b", "h:80", "h:", "h:x", "u:p@h", "[::1]", "[", "", "é", "h:99999"]),
    pieces("/", "/p", "?", "a=1", "&", "#", ";x", ":", "://", "@", "\t", " ", "é", "\x7f", "["),
)
DATA = st.recursive(
    st.none() | st.booleans() | INTS | st.just(2**70) | FLOATS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=5,
)
JSON = st.one_of(
    DATA.map(json.dumps),
    st.dictionaries(st.sampled_from("ab"), DATA).map(json.dumps),
    pieces(
        '{"a":', "}", "[", "]", ",", "-0", "1", ".0", "e400", "E-400", '"\\ud800"', " ", "\ufeff"
    ),
)
BASE64 = st.one_of(
    st.binary(max_size=6).map(lambda it: base64.b64encode(it).decode()),
    TEXTS.map(lambda it: base64.urlsafe_b64encode(it.encode()).decode()),
    pieces("YQ", "YR", "==", "=", "Zm9v", "\n", "-", "+", "é"),
)
CHANGES = st.sampled_from([datetime(2024, 3, 31), datetime(2024, 10, 27), datetime(2024, 4, 6)])
MOMENTS = STRATEGIES[datetime] | st.builds(
    lambda day, minutes, zone: (day + timedelta(minutes=minutes)).replace(tzinfo=zone),
    CHANGES,
    st.integers(-200, 200) | st.integers(-6000, 6000),
    st.sampled_from([UTC, None, timezone(timedelta(hours=-11))]),
)
AWARE = datetime(2024, 7, 1, 12, tzinfo=UTC)
EVENT = '{"a": {"b": [1, 2]}, "b": "x", "c": [{"a": 1}, {"a": 2}]}'

KINDS = [
    (
        TEXTS,
        "Ada é",
        """
        hashlib.sha256(value.encode()).hexdigest()[:8]
        hashlib.md5(value.encode(), usedforsecurity=False).digest()
        hashlib.sha1(b"salt" + value.encode("ascii", "ignore")).hexdigest()
        hashlib.new("sha512", value.encode("utf-16")).digest().hex()
        hashlib.blake2b(value.encode(), digest_size=8).hexdigest()
        int(hashlib.md5(value.encode()).hexdigest(), 16) % 100
        int(hashlib.sha1(value.encode()).hexdigest()[:8], 16) / 2
        int.from_bytes(hashlib.sha256(value.encode()).digest()[:9], "big") * 3
        hmac.new(b"key", value.encode(), hashlib.sha256).hexdigest()
        hmac.new(b"long" * 50, msg=value.encode(), digestmod="sha512").hexdigest()
        base64.b64encode(hmac.new(b"", value.encode(), "sha3_256").digest()).decode()
        hmac.new(value.encode(), b"text", "md5").hexdigest()
        zlib.crc32(value.encode()) & 255
        str(uuid.uuid5(uuid.NAMESPACE_URL, value))
        f"{uuid.uuid3(uuid.NAMESPACE_DNS, value)}/{uuid.uuid5(uuid.NAMESPACE_DNS, value).hex}"
        uuid.uuid5(uuid.NAMESPACE_OID, value)
        uuid.uuid5(uuid.NAMESPACE_OID, value).int >> 100
        base64.b64encode(value.encode()).decode("ascii")
        base64.urlsafe_b64encode(value.encode()).rstrip(b"=").decode()
        base64.b32encode(value.encode())
        quote(value, safe="") + unquote_plus(value) + html.escape(value)
        urlencode({"q": value, "n": len(value)})
        json.dumps({"v": value, "all": [value, None], "row": row}, sort_keys=True)
        len(value.encode()), value.encode() == b"", isinstance(value.encode(), bytes)
        """,
    ),
    (
        BASE64,
        "Zm9v",
        """
        base64.b64decode(value).decode()
        base64.b64decode(value.encode())
        base64.urlsafe_b64decode(value).decode("utf-8", "replace")
        base64.b64decode(value, validate=True).hex()
        """,
    ),
    (
        URLS,
        "https://Shop.example:80/p?a=1#top",
        """
        (it := urlsplit(value)).scheme, it.netloc, it.hostname, it.path, it.query, it.fragment
        (it := urlparse(value)).scheme, it.netloc, it.hostname, it.path, it.query, it.fragment
        urlparse(value).params, urlsplit(value).port, urlsplit(value).username
        urlsplit(value), urlparse(value)[2], urlsplit(value).geturl(), [*urlsplit(value)]
        urlsplit(value) == ("", "", "", "", ""), isinstance(urlsplit(value), tuple)
        urljoin(value, "../x")
        """,
    ),
    (
        QUERIES,
        "b=2&a=x+%41",
        """
        parse_qs(value).get("a", ["none"])[0]
        parse_qs(value)["a"], "b" in parse_qs(value), parse_qs(value).get("b")
        parse_qs(value), len(parse_qs(value)), parse_qs(value).get("x y")
        dict(parse_qsl(value, keep_blank_values=True)).get("a")
        """,
    ),
    (
        JSON,
        EVENT,
        """
        json.loads(value)
        json.loads(value)["a"]["b"][-1]
        json.loads(value).get("a", {}).get("b", "absent")
        (json.loads(value) or {}).get("b") is None, "b" in json.loads(value)
        [it["a"] + 1 for it in json.loads(value)["c"] if it]
        [(key, type(it).__name__) for key, it in json.loads(value).items()]
        sorted(json.loads(value)), ",".join(json.loads(value)), len(json.loads(value))
        json.dumps(json.loads(value), indent=1), str(json.loads(value)), f"{json.loads(value)}"
        json.loads(value, parse_int=str, parse_float=float)
        [it in json.loads(value) for it in json.loads(value)]
        sum(json.loads(value)["a"]["b"]), max(json.loads(value)["a"]["b"], default=0)
        any(json.loads(value)), list(enumerate(json.loads(value))), json.loads(value) == []
        """,
    ),
    (
        MOMENTS,
        AWARE,
        """
        value.astimezone(BERLIN)
        value.astimezone(HOWE).isoformat(), str(value.astimezone(ZoneInfo("Pacific/Apia")))
        (it := value.astimezone(BERLIN)).hour, it.date(), it.weekday(), it.fold, it.utcoffset()
        value.astimezone(BERLIN).strftime("%d %H:%M %z"), f"{value.astimezone(HOWE):%H %Z}"
        value.astimezone(BERLIN).replace(tzinfo=None), value.astimezone(BERLIN).replace(hour=2)
        (value.astimezone(BERLIN) + timedelta(days=4)).isoformat()
        value.astimezone(BERLIN) - value.astimezone(HOWE), value.astimezone(BERLIN) == value
        value.replace(tzinfo=BERLIN).astimezone(UTC), value.replace(tzinfo=HOWE).timestamp()
        value.replace(tzinfo=BERLIN).astimezone(HOWE)
        datetime(value.year, 3, value.day, 2, tzinfo=BERLIN).isoformat()
        """,
    ),
    (
        INTS | st.integers(1729900000, 1730100000),
        1700000000,
        """
        datetime.fromtimestamp(value, BERLIN).isoformat()
        datetime.fromtimestamp(value / 7, tz=HOWE)
        str(ipaddress.ip_address(value)), ipaddress.ip_address(value).is_private
        ipaddress.ip_address(value) in ipaddress.ip_network("10.0.0.0/8")
        """,
    ),
    (
        st.sampled_from(["UTC", "Asia/Kolkata", "Nowhere", "", "../x"]),
        "Asia/Tokyo",
        "datetime(2024, 1, 1, tzinfo=UTC).astimezone(ZoneInfo(value)).hour",
    ),
    (FLOATS, 1.5, "0 if pd.isna(value) else value, pd.notna(value), pd.isnull(str(value))"),
]
CASES = [
    pytest.param(line.strip(), values, usual, id=line.strip()[:50])
    for values, usual, lines in KINDS
    for line in lines.strip().splitlines()
]


def function_of(body, **names):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return define(f"def transform(value, row):\n{lines}", **NAMES | names)


@pytest.mark.parametrize(("expression", "values", "usual"), CASES)
def test_a_call_lifts_and_agrees(expression, values, usual):
    function = function_of(f"return {expression}")
    caught = "except (ValueError, LookupError):\n    return 'bad'\nexcept TypeError:\n    return 0"
    guarded = function_of(f"try:\n    return {expression}\n{caught}")
    assert agree(function, value=[usual]) == 1

    @settings(max_examples=max(settings().max_examples // 16, 3))
    @given(
        st.lists(values | values | st.none(), min_size=6, max_size=16), st.sampled_from([1, 1, 20])
    )
    def check(drawn, times):
        column = [usual, *drawn] * times
        assert agree(function, value=column) > 0
        assert agree(guarded, value=column) > 0

    check()


@pytest.mark.parametrize(
    ("expression", "start", "parts"),
    [
        (
            "(u := urlparse(value)).scheme, u.netloc, u.hostname, u.path, u.query, u.fragment",
            "http://",
            ["h", "H", ":", "8", "/", "?", "#", ";", "@", "://", " ", "\n", "\x7f", "é", "\u2100"],
        ),
        (
            "(it := parse_qs(value)).get('a'), it.get('b', 0), 'a' in it",
            "",
            ["a=", "b=", "a", "=", "&", "&", "+", "%61", "%e9", "%", ";", "é", "\n", "\0"],
        ),
        (
            "quote(value), quote(value, safe='%é '), quote_plus(value), quote_plus(value, '+/')",
            "",
            [*map(chr, range(128)), *" +/%é" * 9],
        ),
        (
            "base64.b64decode(value), base64.urlsafe_b64decode(value)",
            "",
            ["YQ==", "YR==", "YWI=", "Zm9v", "Pj4-", "Pj4+", "Pz8_", "Pz8/", "=", "Y", "\n"],
        ),
        (
            "json.loads(value + ']')",
            "[",
            [*"0179-.eE+, ", "9" * 19, "e308", "e-324", '"\\ud83d"', '"\\u0000"', "true", "\f"],
        ),
    ],
    ids=["urls", "queries", "quoting", "base64", "json"],
)
def test_a_quicker_form_agrees_on_many_texts(expression, start, parts):
    draw = random.Random(1)
    texts = [start + "".join(draw.choices(parts, k=draw.randrange(7))) for _ in range(4000)]
    body = f"try:\n    return {expression}\nexcept ValueError:\n    return 'bad'"
    assert agree(function_of(body), value=texts) > 0.9


@pytest.mark.parametrize("zone", ["Europe/Dublin", "Pacific/Apia", "Africa/Casablanca"])
def test_a_zone_agrees_through_its_history(zone):
    draw = random.Random(1)
    stamps = [draw.randrange(-3 * 10**9, 3 * 10**9) for _ in range(500)]
    stamps += range(1325000000, 1335000000, 9001)
    body = """local = datetime.fromtimestamp(value, ZONE)
wall = datetime.fromtimestamp(value, UTC).replace(tzinfo=ZONE)
return local, local.isoformat(), wall, wall.astimezone(UTC)"""
    assert agree(function_of(body, ZONE=ZoneInfo(zone)), value=stamps) > 0.99


def notes_of(body, **columns):
    table = table_of(**columns)
    return lift_field(Loaded(function_of(body)), "value", table).run(table).notes


def test_the_calls_that_python_makes_are_named():
    assert list(notes_of("return unquote(value.strip())", value=["a"]).mapped) == [
        "urllib.parse.unquote"
    ]


def test_rows_with_equal_text_own_their_results():
    table = table_of(value=['{"a": {"b": []}}'] * 500)
    kernel = lift_field(Loaded(function_of("return [json.loads(value)['a']]")), "value", table)
    for _ in range(4):
        results = kernel.run(table).table.columns["value"].values()
        assert len({id(it[0]["b"]) for it in results}) == 500


@pytest.mark.parametrize(
    "body",
    [
        "data = json.loads(value)\ndata['b'] = 1\nreturn data",
        "data = json.loads(value)\ndata['c'].append(1)\nreturn len(data['c'])",
        "found = parse_qs('a=' + value)\nfound['a'].append('x')\nreturn found['a']",
        "digest = hashlib.sha256(value.encode())\ndigest.update(b'x')\nreturn digest.hexdigest()",
        "digest = hashlib.sha256()\ndigest.update(value.encode())\nreturn digest.hexdigest()",
        "own = []\nfound = json.loads(value).get('z', own)\nown.append(1)\nreturn found",
        "own = []\nboth = [own] + json.loads(value)['c']\nown.append(1)\nreturn both",
    ],
)
def test_a_change_to_a_result_is_never_missed(body):
    try:
        agree(function_of(body), value=[EVENT, EVENT])
    except NotLiftable as refusal:
        assert "changes" in refusal.reason or "update" in refusal.reason


@pytest.mark.parametrize(
    "expression",
    [
        "uuid.uuid4().hex + value",
        "datetime.now(BERLIN).isoformat() + value",
        "hashlib.pbkdf2_hmac('sha256', value.encode(), b'', 9)",
        "json.loads(value, object_hook=Noisy)",
        "json.loads(value, object_hook=print)",
        "json.dumps(value, cls=Noisy)",
        "quote(value)",
    ],
)
def test_what_may_be_impure_or_endless_is_never_called(expression, capsys):
    class Noisy:
        def __init__(self, *given, **named):
            print("called")

    replaced = define(
        "import functools\n@functools.wraps(real)\ndef quote(it):\n    print(it)\n",
        "quote",
        real=parse.quote,
    )
    with pytest.raises(NotLiftable):
        agree(function_of(f"return {expression}", Noisy=Noisy, quote=replaced), value=["{}"])
    assert capsys.readouterr().out == ""


def test_a_second_column_that_only_the_data_reaches_is_read():
    function = function_of("return row['other'] if json.loads(value) == 9 else value * 40")
    first = table_of(value=["1", "2"] * 200, other=range(400))
    kernel = lift_field(Loaded(function), "value", first)
    for _ in range(4):
        kernel.run(first)
    outcome = kernel.run(table_of(value=["9"] * 400, other=range(400)))
    assert outcome.doubtful is None
    assert outcome.table.columns["value"].values() == list(range(400))


def test_an_unknown_call_in_a_condition_costs_only_the_rows_that_reach_it():
    body = "if not value.isascii() and uuid.uuid4():\n    return ''\nreturn value.upper()"
    assert agree(function_of(body), value=["a", "b", "c", "é"]) == 0.75
