import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place

AWKWARD = "p'ä\"s\\s/w+o rd\n😀&?>>"


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch):
    monkeypatch.setattr(secrets, "_given", set())
    for name in "ROWLIFT_SECRETS_DIR", "TOKEN", "OTHER":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def give(monkeypatch):
    def give(value):
        monkeypatch.setenv("TOKEN", value)
        secrets.resolve("$TOKEN")

    return give


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWLIFT_SECRETS_DIR", str(tmp_path))
    return tmp_path


def test_names_at_any_depth():
    parameters = {"a": "$B", "$KEY": [1, {"c": ("x${A}y${B}", None)}], "d": "$$C $${D}"}
    assert secrets.names(parameters) == ["B", "A"]
    assert secrets.names(None) == []


@pytest.mark.parametrize(
    "text",
    ["^a$", "$5", "$", "$.items[0]", "${1}", "${../a}", "a$|b$", "$TOKEN\n", "Bearer $TOKEN"],
)
def test_what_is_not_a_secret(text):
    assert secrets.names({"a": text}) == []
    assert secrets.resolve({"a": text}) == {"a": text}


def test_resolve_copies_and_reads_a_value_only_once(monkeypatch):
    monkeypatch.setenv("TOKEN", "a$$${OTHER}\\1")
    written = {"a": ["$TOKEN", 1], "b": "<${TOKEN}>", "c": "$$TOKEN costs $$5, $${TOKEN}"}
    assert secrets.resolve(written) == {
        "a": ["a$$${OTHER}\\1", 1],
        "b": "<a$$${OTHER}\\1>",
        "c": "$TOKEN costs $5, ${TOKEN}",
    }
    assert written["a"] == ["$TOKEN", 1]


@pytest.mark.parametrize(
    ("data", "value"),
    [(b"a", "a"), (b"a\n", "a"), (b"\xef\xbb\xbfa\r\n", "a"), (b" a\r\nb\n\n", " a\r\nb\n")],
)
def test_a_file_loses_its_last_newline(folder, data, value):
    (folder / "TOKEN").write_bytes(data)
    assert secrets.resolve("$TOKEN") == value


def test_the_environment_comes_first(folder, monkeypatch):
    (folder / "TOKEN").write_text("file")
    monkeypatch.setenv("TOKEN", "variable")
    assert secrets.resolve("$TOKEN") == "variable"


def test_missing(folder, monkeypatch):
    monkeypatch.setenv("OTHER", "")
    (folder / "HERE").write_text("x")
    assert secrets.missing(["$TOKEN", "$HERE", "$OTHER"]) == ["TOKEN", "OTHER"]
    with pytest.raises(PipelineError) as caught:
        secrets.resolve({"a": "$TOKEN"}, Place("p.yaml", 3))
    assert str(caught.value) == (
        "p.yaml:3: the secret TOKEN is not set, or is empty\n"
        "  fix: set that environment variable, or put a file of that name in ROWLIFT_SECRETS_DIR."
        " For a plain dollar sign, write $$"
    )


def test_an_unreadable_file_is_not_shown(folder):
    (folder / "TOKEN").write_bytes(b"hunter\xff")
    with pytest.raises(PipelineError) as caught:
        secrets.resolve("$TOKEN")
    assert str(caught.value) == (
        f"{folder}/TOKEN: cannot read the secret TOKEN: it is not UTF-8\n"
        "  fix: save it as UTF-8 text"
    )
    assert caught.value.__context__ is None


def test_misspelt():
    wrong = {"headers": {"a": "Bearer $TOKEN", "b": "Bearer $token"}, "url": "//$HOST/${PATH}"}
    assert secrets.misspelt(wrong) == [
        ("Bearer $TOKEN", "Bearer ${TOKEN}"),
        ("Bearer $token", "Bearer ${token}"),
        ("//$HOST/${PATH}", "//${HOST}/${PATH}"),
    ]
    right = ["$TOKEN", "Bearer ${TOKEN}", "a $$TOKEN", "^a$", "costs $5", "/odata?$filter=a"]
    assert secrets.misspelt(right) == []


def test_only_values_that_were_given_are_hidden(monkeypatch, give):
    monkeypatch.setenv("OTHER", "unused")
    secrets.missing("$OTHER")
    assert secrets.redact("unused hunter2") == "unused hunter2"
    give("hunter2")
    assert secrets.redact("unused hunter2") == "unused ***"


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (str, "***"),
        (repr, "'***'"),
        (ascii, "'***'"),
        (lambda it: repr(it.encode()), "b'***'"),
        (json.dumps, '"***"'),
        (lambda it: json.dumps(it, ensure_ascii=False).replace("/", "\\/"), '"***"'),
        (lambda it: json.dumps(repr(it)), "\"'***'\""),
        (quote, "***"),
        (quote_plus, "***"),
        (lambda it: quote(it, safe=""), "***"),
        (html.escape, "***"),
        (lambda it: base64.b64encode(it.encode()).decode(), "***"),
        (lambda it: base64.urlsafe_b64encode(it.encode()).decode(), "***"),
    ],
)
def test_escaped_forms(give, write, expected):
    give(AWKWARD)
    assert secrets.redact(f"got {write(AWKWARD)}.") == f"got {expected}."


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_base64_inside_longer_data(give, user):
    give("correct horse battery")
    header = base64.b64encode(f"{user}:correct horse battery".encode()).decode()
    before, after = secrets.redact(header).split("***")
    assert len(before) <= len(base64.b64encode(f"{user}:".encode()))
    assert len(after.rstrip("=")) <= 1


def test_overlapping_secrets_leave_nothing(give):
    for value in "abcdef", "defghi", "cd":
        give(value)
    assert secrets.redact("<abcdefghi>") == "<***>"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0<>"), min_size=1),
    st.sampled_from(["", "'", '"']),
)
def test_any_value_is_hidden_inside_a_repr(value, neighbour):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "_given", set())
        patch.setenv("TOKEN", value)
        shown = secrets.redact(repr(secrets.resolve("<${TOKEN}>" + neighbour)))
    assert set(shown[shown.index("<") + 1 : shown.index(">")]) == {"*"}


def test_any_eight_characters_of_a_secret_are_hidden(give):
    token = "".join(f"k{n:02}" for n in range(81))
    give(token)
    with pytest.raises(ValueError, match="k00k01") as caught:
        int(token)
    assert secrets.redact(str(caught.value)).endswith("'***")
    assert secrets.redact(f"<{token[50:58]}> <{token[50:57]}>") == f"<***> <{token[50:57]}>"


def test_a_secret_address_leaves_other_addresses_readable(give):
    for value in (url := "postgresql://ann:hunter2@127.0.0.1:5432/db"), "localhost":
        give(value)
    advice = "write postgresql://USER@HOST, or see http://127.0.0.1:9898"
    assert secrets.redact(advice) == advice
    assert secrets.redact(f"<{url}> <localhost> <ann:hunter2>") == "<***> <***> <***>"


def test_printable_escapes_what_a_terminal_acts_on():
    assert secrets.printable("é\x1b[2J\u202e\n") == "é\\x1b[2J\\u202e\n"
