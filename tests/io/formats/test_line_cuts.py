import os
import random
import re

import polars as pl
import pytest

from rowlift.io.formats.lines import cuts
from tests.io.formats.test_lines import ACCESS, DATED, SAMPLES, lines
from tests.io.formats.text_files import codes

# Each piece of a pattern, with some texts that it matches.
FIELDS = {
    r"[^ ]+": ["a", "a,b", "1", '"'],
    r"[^,]*": ["", "a b", "<"],
    r"\d+": ["1", "12"],
    r"\w{2}": ["ab", "1A"],
    r".*": ["", "a", "a b", "1,2", "<>"],
    r".+?": ["a", "1", "b ,"],
    r"a|a b|": ["a", "a b", ""],
    r"(?i:a)+\b": ["a", "aA"],
    r"(?:\\.|[^\"\\])*": ["a", r"\"", ""],
    r"\d \d": ["1 2"],
    r"b*$": ["b", ""],
    r"(1)+": ["1", "11"],
}
GAPS = {r"\s": " ", r"\s+": " ", " *": "", " +?": " "}
LITERALS = [*" ," * 3, '"', '" ', "<", "a", "", *GAPS]


def drawn(draw, depth=2):
    """A pattern, and a function that gives a text that is likely to match it."""
    sources, makers = [], []
    for _ in range(draw.randint(1, depth + 1)):
        if depth and draw.random() < 0.3:
            (a, first), (b, second) = drawn(draw, depth - 1), drawn(draw, 0)
            source = draw.choice([f"(?:{a})?", f"(?:{a})??", f"(?:{a}|{b})", f"(?:{b}|{a})"])
            options = [first, second if b in source else str]
            usual = draw.choice(options)
            makers.append(lambda options=[*options, *[usual] * 6]: draw.choice(options)())
        else:
            field, literal = draw.choice(list(FIELDS)), draw.choice(LITERALS)
            source = f"{literal}({draw.choice(['', '', '', '?:'])}{field})"
            text = GAPS.get(literal, literal)
            makers.append(lambda a=text, b=field: a + draw.choice(FIELDS[b]))
        sources.append(source)
    return "".join(sources), lambda: "".join(it() for it in makers)


def damaged(draw, text):
    at = draw.randint(0, len(text))
    return text[:at] + draw.choice(["", *' \t,"<>a1\\[]:']) + text[at + draw.randrange(2) :]


@pytest.fixture
def captured(monkeypatch):
    """The lines that were not cut."""
    seen, capture = [], cuts.captured
    monkeypatch.setattr(cuts, "_LEAST_LINES", 4)
    monkeypatch.setattr(cuts, "captured", lambda *a: (seen.extend(a[0]), capture(*a))[1])
    return seen


def test_cuts_give_the_groups_of_re_for_any_pattern(captured):
    draw, matched, cut = random.Random(1), 0, 0
    for _ in range(int(os.environ.get("ROWLIFT_FUZZ_ROUNDS", 150))):
        source, make = drawn(draw)
        regex = re.compile(draw.choice(["", "^", "(?i)"]) + source + draw.choice(["", "$", " *"]))
        texts = [damaged(draw, make()) if draw.random() < 0.2 else make() for _ in range(40)]
        captured.clear()
        groups, missed = cuts.groups_of(pl.Series(texts), regex)
        for text, miss, *values in zip(texts, missed, *groups, strict=True):
            found = regex.fullmatch(text)
            assert (None if miss else tuple(values)) == (found and found.groups()), (regex, text)
            if found and values:
                matched, cut = matched + 1, cut + (text not in captured)
    assert cut > matched / 4


@pytest.mark.parametrize(
    ("pattern", "usual"),
    [
        ("nginx", ACCESS),
        ("nginx", ACCESS + ' "-" "Mozilla/5.0 (X11; Linux)"'),
        *((it, SAMPLES[it][0]) for it in ("apache-error", "nginx-error", DATED)),
        (r"(?P<a>\S+)\s+(?P<b>.*?)\s\[(?P<c>\d+)\]\s*", "one two and more [3]"),
        ("logfmt", 'a=1 b="x y"'),
    ],
)
def test_usual_lines_are_cut_among_damaged_ones(pattern, usual, captured):
    draw = random.Random(2)
    texts = [usual if at % 8 else damaged(draw, usual) for at in range(1, 200)]
    ours, python = lines(texts, pattern, True), lines(texts, pattern)
    assert (ours.rows, codes(ours)) == (python.rows, codes(python))
    assert usual not in captured
