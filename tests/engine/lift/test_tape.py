"""Chains of text operations, which stay on one run of bytes from the first to the last."""

import gc
import re
import string

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.lift.tape import Tape
from rowlift.engine.lift.texts import Pieces
from tests.engine.lift.harness import TEXTS, agree, define

STEPS = r"""
X.strip() | X.lstrip() | X.rstrip('a,é') | X.strip('中 ') | X.lower() | X.upper() | X.title()
X.capitalize() | X.swapcase() | X.casefold() | X.replace(' ', '') | X.replace('a', 'é{}')
X.replace('aa', 'b') | X.replace('é ', ',') | X.replace('ab', '\0') | X.replace('\0', 'a')
X[1:] | ('{' + X + '}') | (X + x) | '{{{}}} {}'.format(X, x) | ' '.join(X.split())
'--'.join(X.split(', '))
''.join(X.split('é')) | '/'.join(X.splitlines()) | X.split(',')[0] | X.split(' ')[-1]
X.split()[1] | X.split('a')[-2] | '+'.join(w.title() for w in X.split())
'+'.join(w for w in X.split(',') if len(w) > 1) | '+'.join(w[1] for w in X.split() if w != 'a')
'+'.join([w + x for w in X.split('a') if w.islower()][::-1]) | '+'.join(X.split()[1:])
'+'.join(X.split(None, 1)) | ''.join(c for c in X if c.isalnum()) | string.capwords(X)
''.join(c.upper() if c in 'aß' else c for c in X) | X.translate({97: 'b', 98: 'a', 233: None})
X.encode('ascii', 'replace').decode() | re.sub(r'\s+', ' ', X) | re.sub(r'[^a-z]+', '-', X)
re.sub(r'\W', '..', X) | re.sub('(?i)[k-sé]', '', X) | re.sub('.+', 'é', X)
'+'.join(re.split(r'[\d,]', X)) | '+'.join(re.split('a+', X)) | '+'.join(re.findall(r'\w+', X))
'+'.join(X.split(',')[:-1]) | '+'.join(X.split()[len(x) % 3:-1]) | X.split('a')[1:][0]
'+'.join(X.split()[1:] if 'b' in x else X.split(',')) | max(X.split(' '), key=len)
"""
ENDS = """
X | len(X) | (X == '') | (X > '') | bool(X) | X.split() | X.split(',') | len(X.split())
X.splitlines() | X.isalpha() | X.isupper() | X.isascii() | sum(c.isdigit() for c in X)
any(c.isspace() for c in X) | [w.upper() for w in X.split() if 'a' in w] | (X if 'a' in x else x)
"""
PHRASES = st.text("aab A,  é\r\nıŉ中1", max_size=24)


def options(table):
    return st.sampled_from(re.split(r" \| |\n", table.strip()))


@settings(max_examples=settings().max_examples * 4)
@given(
    st.lists(options(STEPS), max_size=3),
    options(ENDS),
    st.lists(PHRASES | TEXTS | st.none(), min_size=1, max_size=8),
)
def test_chains_agree_with_python(steps, end, texts):
    expression = "x"
    for step in (*steps, end):
        expression = step.replace("X", expression)
    source = f"transform = lambda x, row: {expression}"
    agree(define(source, re=re, string=string), value=[*texts, "a b,cd a"])


@pytest.mark.parametrize("rows", [3_000, 100_000])
def test_long_tapes(rows):
    texts = [f" é{at}  and {'x' * (at % 30)}" for at in range(rows)]
    assert agree(lambda x, row: "-".join(w.title() for w in x.split()), value=texts) == 1


def test_only_the_rows_that_hold_a_boundary_are_left_to_python():
    assert agree(lambda x, row: x.upper(), value=["a", "b\0c", "", "d"]) == 0.75


def test_texts_outlive_the_tape_that_they_were_cut_from():
    expected = [f"a text too long to be held in its view, {at}" for at in range(5_000)]
    texts = Tape.of(pl.Series(expected)).texts()
    gc.collect()
    for _ in range(20):
        Tape.of(pl.Series(expected[::-1])).texts()
    assert texts.to_list() == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda value, row: value.replace("aba", "$0é").strip(),
        lambda value, row: value.lstrip().replace(" ", "").upper(),
        lambda value, row: value.rstrip().replace("aa", "a").title(),
    ],
)
def test_long_texts_which_take_no_tape_give_the_same(function):
    bodies = ["ababa aaa " * 90, "é\0aaba" * 90, ""]
    edges = ["", " \x1c\u3000", "\u200b\ufeff", "\x85\n"]
    agree(function, value=[None, *(a + it + b for it in bodies for a in edges for b in edges)])


@given(st.lists(st.text("a,é", max_size=3), max_size=4), st.integers(-3, 2))
def test_an_item_of_lists_that_may_all_be_of_one_size(texts, position):
    found = Pieces(Tape.of(pl.Series(texts, dtype=pl.String)).marking(",")).item(position)
    for text, item in zip(texts, found, strict=True):
        if -len(parts := text.split(",")) <= position < len(parts):
            assert item == parts[position]
