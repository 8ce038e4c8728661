import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.lift import NotLiftable
from tests.engine.lift.harness import AWKWARD, agree, define

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

_LITERALS = r"a b A 1 é ß k ſ 😀 \. \$ \x20 \n"
_CLASSES = r". \d \D \w \W \s \S [ab] [^a] [a-z] [^\W\d] [\s,] [^\s\S]"
ATOMS = st.sampled_from(f"{_LITERALS} {_CLASSES}".split())
ANCHORS = st.sampled_from(["^", "$", r"\b", r"\A", r"\Z", "", r"\B", "(?=a)", "(?<!b)"])
REPEATS = st.sampled_from(["*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{,2}?", "{2,}"])


def _compound(parts):
    group = st.sampled_from(["({})", "({})", "(?:{})", "(?i:{})", "(?s:{})", "(?-i:{})"])
    grouped = st.builds(str.format, group, parts)
    return st.one_of(
        st.lists(parts, min_size=2, max_size=4).map("".join),
        st.lists(parts, min_size=2, max_size=3).map("|".join),
        grouped,
        st.builds(str.__add__, grouped | ATOMS, REPEATS),
    )


PATTERNS = st.builds(
    re.compile,
    st.recursive(ATOMS | ATOMS | st.sampled_from("ab") | ANCHORS, _compound, max_leaves=8),
    st.sampled_from([0, 0, re.I, re.M, re.S, re.A, re.I | re.A, re.I | re.M]),
)
COLUMNS = st.one_of(
    st.lists(st.text(letters, max_size=7), min_size=8, max_size=24)
    for letters in ("ab", "abA1 .\n\x1c", "abk" + AWKWARD + "ſK\U00020000")
)
USES = {
    "search": "m = p.search(value); return [m[0], *m.groups('-')] if m else None",
    "match": "m = p.match(value); return (m.group(), m.groups()) if m else None",
    "fullmatch": "m = p.fullmatch(value); return (m.group(0), m.groups()) if m else None",
    "sub": r"return p.sub(r'<\g<0>$1>', value)",
    "sub-group": r"return p.sub(r'\1x' if p.groups else 'x', value)",
    "delete": "return p.sub('', value)",
    "sub-once": "return p.sub('_', value, count=1)",
    "split": "return p.split(value)",
    "split-once": "return p.split(value, maxsplit=1)",
    "findall": "return p.findall(value)",
}


@pytest.mark.parametrize("body", USES.values(), ids=USES)
def test_generated_patterns_agree_with_python(body):
    function = define(f"def transform(value, row, p): {body}")
    shares = []

    @settings(max_examples=settings().max_examples // 2)
    @given(PATTERNS, COLUMNS)
    def check(pattern, texts):
        try:
            shares.append(agree(function, pattern, value=texts))
        except NotLiftable:
            shares.append(0)

    check()
    assert sum(shares) > len(shares) / 3


def lifted(expression, *values):
    return agree(define(f"transform = lambda value, row: {expression}", re=re), value=values)


@pytest.mark.parametrize(
    "expression",
    [
        r"re.sub(r'\D', '', value)",
        r"re.sub(r'\W', '$', value)",
        r"re.sub(r'\s+', ' ', value)",
        r"re.sub(r'\s*$', '', value)",
        r"re.sub('a', r'$0 ${1} $$ \\ \n', value)",
        r"re.sub(r'(?P<n>\d)(x)?', r'\g<n>0\2', value)",
        r"re.sub('é', 'e', value, flags=re.I | re.M)",
        r"re.sub('x*', '-', value)",
        r"re.sub(r'(?<=[a-z])(?=[A-Z])', '_', value)",
        r"re.sub(r'(.)\1', r'\1', value, count=2)",
        r"re.compile(re.escape('1.5')).sub('', value)",
        r"re.findall(r'\b(\w)', value)",
        r"re.findall(r'\d+', value)",
        r"re.split(r'[ ,]+', value)",
        r"bool(re.search(r'\bcafé\b', value, re.IGNORECASE))",
        r"re.match(r'(?x) (?P<a> \w+ ) \s* (?P<b> \d )? | ', value).groupdict()",
        r"re.match(r'(.?)(.?)', value).group(2, 1)",
        r"re.fullmatch(r'[\w .]{1,64}', value) is None",
    ],
)
def test_everyday_uses_lift_for_every_row(expression):
    assert lifted(expression, "Café 1.5", "aaB, 22x", "", "٣ É\u2003z", "a\x1cb") == 1
    assert lifted(expression, "Cafe 1.5", "aaB, 22x", "", "a\x1cb") == 1


@pytest.mark.parametrize(
    ("pattern", "text"),
    [(r"a+c|a+a|a+.", "aaab"), (r"(.*c|.*\b|.*a??)", "ab "), (r"(?:c\w|c.*).a??|(a+|a+b)", "caab")],
)
def test_branches_that_start_alike_keep_their_order(pattern, text):
    assert lifted(f"re.search({pattern!r}, value)[0]", text) == 1


def test_a_dollar_matches_before_a_last_line_break():
    assert lifted(r"bool(re.match(r'^\d+$', value))", "12", "12\n") == 0.5


def test_a_missing_match_or_group_can_be_caught():
    source = """
def transform(value, row):
    try:
        match = re.search("(a)", value)
        return match.group(1) if len(value) < 2 else match["name"]
    except AttributeError:
        return "no match"
    except IndexError:
        return "no group"
    except TypeError:
        return "null"
"""
    assert agree(define(source, re=re), value=["a", "b", "aa", None]) == 1


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("bool(re.search('a(?=b)', value))", "lookaround"),
        ("bool(re.search('(a*)*', value))", "can match nothing"),
        ("bool(re.search('(', value))", "not valid"),
        (r"re.sub('a', r'\2', value)", "not valid"),
    ],
)
def test_a_refusal_names_the_feature(expression, reason):
    with pytest.raises(NotLiftable, match=reason):
        lifted(expression, "a")


def test_a_group_of_a_match_or_none():
    def first_number(value, row):
        found = re.search(r"(\d+)", value)
        return found and found.group(1)

    assert agree(first_number, value=["a1", "b", "22"]) == 1
