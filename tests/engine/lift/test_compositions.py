"""Generated functions, on generated columns, against CPython."""

import math
import re
from textwrap import indent

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rowlift.engine.lift import NotLiftable
from tests.engine.lift.harness import FLOATS, INTS, TEXTS, agree, define

# A capital stands for an expression: Text, Number, List or Any. K is a small constant.
GRAMMAR = {
    "T": """s | t | 'a' | ',' | '' | T.strip() | T.lower() | T.upper() | T.title() | T.capitalize()
        | (T + T) | T[K:] | T[:K] | T[K:K] | T[K] | T[len(T) // 2:] | T.replace('a', T) | T.zfill(K)
        | T.replace(' ', '') | str(A) | f"{s}-{n}" | f"{f:.2f}" | ','.join(L) | ''.join(L) | L[K]
        | (T if A else T) | (T or T) | T.partition(',')[K] | ('*' * K) | max(T, T) | T.lstrip('a ')
        | ''.join(c for c in [T][0] if c.isalnum()) | {'a': 'x', '': 'y'}.get(T, T) | ('%s' % A)
        | next((w for w in L if A), 'none') | row['other'] | helper(T, A)""",
    "N": """n | m | f | K | 0.5 | (N + N) | (N - N) | (N * N) | (N / N) | (N // N) | (N % N) | (-N)
        | abs(N) | round(N) | round(N, K) | int(N) | float(N) | int(T) | float(T) | len(T) | len(L)
        | min(N, N) | max(N, N) | (N if A else N) | (N or N) | T.find('a') | T.count(' ') | (N > N)
        | math.floor(N) | sum(len(w) for w in L) | sum([N, N, N]) | (10, 2.5, 30)[N]""",
    "L": """parts | T.split() | T.split(',') | T.split(',', 1) | T.rsplit(' ', 1) | [T, T] | L[K:]
        | L[:K] | [w.upper() for w in L] | [w + s for w in L if w] | [w for w in L if A] | sorted(L)
        | (L if A else L) | (L + L) | list(T) | list(filter(None, L))""",
    "A": """T | N | L | None | (N < N) | (N == N) | (T == T) | (T < T) | (A == A) | (A is None)
        | (not A) | (A and A) | (A or A) | (T in T) | (T in L) | (N in (0, 1.5)) | T.isdigit()
        | T.startswith(T) | isinstance(A, (str, int)) | (N < N <= N) | any(w == T for w in L)
        | all(c.isalpha() for c in T) | (A if A else A) | (T, N)""",
    "K": "0 | 1 | 2 | -1 | -2 | 3",
    "S": """s = T | t = T | n = N | m += N | f = N | parts = L | parts = s.split(',') | return A
        | if A:B | if A:B;else:B | try:B;except ValueError:B | try:B;except Exception:B
        | for t in L:B | for t in L:B;    if A: break | for m in (1, 2):B;    if A: continue
        | row['other'] = T | row['new'] = A | row.pop('n', None) | s, t = L | parts.append(T)
        | parts[K] = T | if A: raise KeyError
        | match A:;    case 0: return 1;    case [t, _]: s = t""",
}
RULES = {
    symbol: [rule.strip() for rule in re.split(r"\s\|\s", text)] for symbol, text in GRAMMAR.items()
}
SYMBOL = re.compile(r"\b[TNLAKB]\b")
START = """
def helper(text, test):
    if test:
        return text.strip()
    return text[0]

def transform(s, row):
    t, n, m, f, parts = row['other'], row['n'], 1, row['f'], []
"""


def expand(choose, symbol, depth):
    if symbol == "B":
        lines = [expand(choose, "S", depth) for _ in range(choose([1, 2]))]
        return "\n" + indent("\n".join(lines), "    ")
    rules = RULES[symbol]
    if depth <= 0:
        rules = [
            rule
            for rule in rules
            if (symbol in "SA" and "B" not in rule and "A" not in rule) or not SYMBOL.search(rule)
        ]
    rule = choose(rules).replace(";", "\n")
    return SYMBOL.sub(lambda found: expand(choose, found[0], depth - choose([1, 1, 2])), rule)


def function_source(choose):
    lines = [expand(choose, "S", 3) for _ in range(choose([0, 1, 2, 3]))]
    return START + indent("\n".join([*lines, "return " + expand(choose, "A", 3)]), "    ")


def cells(values):
    return st.lists(st.one_of(values, values, values, st.none()), min_size=6, max_size=6)


WORDS = TEXTS | st.sampled_from(["1", "a,b", " 2.5", "a b", "3,4"])


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=settings().max_examples * 2)
@given(st.randoms(use_true_random=True), cells(WORDS), cells(WORDS), cells(INTS), cells(FLOATS))
def test_generated_functions_agree(random, value, other, n, f):
    function = define(function_source(random.choice), math=math)
    try:
        agree(function, value=value, other=other, n=n, f=f)
    except NotLiftable:
        assume(False)
