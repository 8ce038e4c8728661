"""Each construct of the language, as a body that must lift and agree with CPython."""

import contextlib
import math
import operator
import string
from textwrap import dedent, indent

import pytest

from rowlift.engine.lift import NotLiftable
from tests.engine.lift.harness import agree, define

COLUMNS = {
    "value": ["a b,c", " Ada  Lovelace ", "12", "", None, "é,ü,3", "7,8", "x"],
    "n": [3, -2, 0, 12, 5, None, 1, 100],
    "f": [1.5, -0.0, 2.25, None, math.inf, 10.0, 0.1, -3.75],
}
NAMES = {
    "contextlib": contextlib,
    "math": math,
    "operator": operator,
    "string": string,
    "CODES": {"12": 1, "x": 2.5, "": None, "7,8": (1, 2)},
    "SEEN": [],
}

BODIES = """
a, b = s, n
a, b = b, a
return [a, b]
--
first, *rest = s.split(",")
return first + "|".join(rest)
--
*_, last = s or "?"
return last
--
if (size := len(s)) > 2 and (half := size // 2):
    return half
return size
--
if n > 2:
    label = "many"
return label if n > 2 else "few"
--
return 0 if n > 2 else 1.5 if n else "none"
--
return 0 <= n < 10 != len(s)
--
return n and s or None
--
return (n, s) == (3, "a b,c") or (n, s) in [(0, "12")]
--
return (n, len(s)) < (3, 6)
--
return CODES.get(s, n)
--
try:
    return CODES[s]
except KeyError:
    return "?"
--
try:
    step = "parse"
    number = int(s)
    step = "divide"
    number //= n
except ValueError:
    return step
except (TypeError, ZeroDivisionError) as error:
    return step.upper()
else:
    return number
--
try:
    try:
        return float(s)
    except KeyError:
        return -1
except Exception:
    return None
--
with contextlib.suppress(IndexError):
    return s.split(",")[1]
return "none"
--
total = 0
for part in s.split(","):
    if not part.isdigit():
        continue
    if total > 6:
        break
    total += int(part)
else:
    total = -total
return total
--
steps = 0
while n > 0:
    n //= 2
    steps += 1
return steps
--
while True:
    if len(s) > 4:
        return s
    s += "."
--
while "  " in s:
    s = s.replace("  ", " ")
return s
--
return [part.upper() for part in s.split(",") if part]
--
return [len(part) + n for part in s.split()]
--
return [(at, part) for at, part in enumerate(s.split(","), 1)]
--
return [a + b for a in s.split(",") for b in "xy" if a]
--
return [word for part in s.split(",") if (word := part.strip())]
--
return "".join(c for c in s if c.isalpha()) + "".join([c * 2 for c in s if c in "12"])
--
return "".join(c for c in s if c != s[0])
--
return sum(c.isdigit() for c in s), sum(1 for c in s if c == ","), sum(ord(c) for c in s)
--
return any(c.isupper() for c in s), all(c.isalpha() for c in s), all(p for p in s.split(","))
--
return any(p == "12" or int(p) > 0 for p in ("12", s))
--
return next((part for part in s.split(",") if part.isdigit()), None)
--
return max(s.split(","), key=len), min(n, 2.0), max([], default=n), min(s, "b")
--
return ",".join(sorted(set(s.split(",")), reverse=True)), len(set(s)), "a" in set(s)
--
return list(dict.fromkeys(s)), list(reversed(s.split())), s.split(",")[::-1]
--
return "-".join(map(str.upper, filter(None, s.split(" "))))
--
return list(map(lambda part: part + s, s.split(",")))
--
return [a * int(b.isalpha()) for a, b in zip((1, 2, 3), s)]
--
return " ".join(s[at : at + 2] for at in range(0, len(s), 2))
--
parts = []
alias = parts
if n > 0:
    alias.append(s)
parts += ["z"]
parts.insert(0, "a")
return parts[1], parts[-2], len(parts), "+".join(parts), "z" in parts, parts[1:]
--
parts = s.split(",")
parts[-1] = "0"
if len(parts) > 2:
    parts.pop(0)
return ".".join(parts)
--
found = {"n": n}
if s:
    found["s"] = s
found.setdefault("s", "none")
found |= {"t": found.pop("n")}
return found
--
return {"a": n, "b": 2}["a" if s else "b"], {"12": n}.get(s, 0), s in {"x": n}
--
def scale(number, by=2, *, add=n):
    return number * by + add
return scale(3), scale(n, add=1), scale(*[1, 2], **{"add": 0})
--
def make(high):
    if high:
        step = 1
        return lambda: step
    step = 2
    return lambda: step
return make(n > 2)()
--
def gather(*given, **named):
    return len(given) + named["k"]
return gather(s, n, k=n)
--
match s.split(","):
    case [""]:
        return "empty"
    case [only] if only.isdigit():
        return int(only)
    case ["7" | "8" as digit, _]:
        return digit
    case [_, *rest, last]:
        return last + str(len(rest))
--
match n, value:
    case (0 | 1, str(text)):
        return text
    case (_, None):
        return True
    case (int() as other, _) if other > 2:
        return other
return None
--
match row:
    case {"n": 3, "f": number}:
        return number
    case {"missing": _}:
        return "never"
--
assert n >= 0, "negative"
return n
--
if isinstance(value, str):
    return value + "!"
if type(value) is int:
    return value.unknown(print)
return type(value).__name__
--
return f"{s!r:>12}|{n:+d}|{n:03}|{n * 10000:,}|{row['f']}|{s:.2}|{s=}|{n:{4}}"
--
return "{} {name} {:5.1f}".format(s, n, name=value), "%s %5d %-4s|%05.1f%%" % (s, n, value, n)
--
return "%(n)d %(value)s" % row if row["n"] else "{value}".format_map(row)
--
import math
from operator import itemgetter
return math.floor(n / 2), itemgetter(0)((n, s))
--
return s.encode("ascii", "ignore").decode(), s.translate(str.maketrans("a,", "A;", " "))
--
return string.capwords(s), s.rsplit(",", 1), s.rpartition(" "), s.split(",", 1), s.split(None, 1)
--
row["extra"] = len(s)
del row["f"]
return row.get("f", row["extra"])
--
for key, item in row.items():
    if isinstance(item, str):
        row[key] = item.strip()
return len(row), "n" in row, list(row), row["value"]
"""


def function_of(body):
    start = "def transform(value, row):\n    s, n = value or '', row['n'] or 0\n"
    return define(start + indent(dedent(body).strip(), "    "), **NAMES)


@pytest.mark.parametrize("body", BODIES.split("\n--\n"), ids=lambda body: body.strip()[:40])
def test_lifts_and_agrees(body):
    function = function_of(body)
    assert agree(function, **COLUMNS) >= 0.75
    for at in range(len(COLUMNS["n"])):
        agree(function, **{name: cells[at : at + 1] for name, cells in COLUMNS.items()})
    agree(function, **{name: cells[:1] * 20 + cells for name, cells in COLUMNS.items()})


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("SEEN.append(s)", "it changes a list that may outlive the call"),
        ("CODES[s] = 1", "it changes a dict that may outlive the call"),
        ("math.tau = n", "it sets `math.tau`, which may outlive the call"),
        ("global SEEN; SEEN = s", "it changes `SEEN`, which outlives the call"),
        ("yield s", "it is a generator"),
        ("with open(s): pass", "`with` has no lifted form"),
        ("import antigravity_boots", "it imports antigravity_boots while it runs"),
        ("s = nowhere", "`nowhere` is not defined"),
        ("s = transform(s, row)", "it calls itself, or its calls nest too deeply"),
        ("for key in row: del row[key]", "it changes a dict while looping over it"),
    ],
)
def test_a_refusal_names_the_line_even_where_no_row_goes(line, reason):
    function = function_of(f"if n > 1000:\n    {line}\nreturn s")
    with pytest.raises(NotLiftable) as refusal:
        agree(function, **COLUMNS)
    assert refusal.value.reason == reason
    assert (refusal.value.place.line, refusal.value.place.text.strip()) == (4, line)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("print(s)", "it calls print(), which has no lifted form"),
        ("s = {n + 1: s}", "a key that differs from row to row has no lifted form"),
        ("s = n is len(s)", "`is` between two int values depends on where they are stored"),
    ],
)
def test_a_branch_with_no_lifted_form_costs_only_its_rows(line, reason, capsys):
    rare = function_of(f"if n < 0:\n    {line}\nreturn s")
    assert agree(rare, **COLUMNS) == 7 / 8
    assert capsys.readouterr().out == ""
    with pytest.raises(NotLiftable) as refusal:
        agree(function_of(f"{line}\nreturn s"), **COLUMNS)
    assert refusal.value.reason == reason
    assert (refusal.value.place.line, refusal.value.place.text.strip()) == (3, line)


@pytest.mark.parametrize(
    "body",
    [
        "try:\n    return n * n\nexcept Exception:\n    SEEN.append(s)",
        "for part in s.split():\n    if part == 'never':\n        SEEN.append(part)",
        "while n > 1000:\n    n -= 1\nprint(n)",
        "return [print(part) for part in s.split()]",
        "parts = s.split()\nparts[9] = ''\nprint(parts)",
        "return any(SEEN.append(c) for c in s)",
    ],
)
def test_effects_are_found_in_handlers_and_loops(body):
    with pytest.raises(NotLiftable):
        agree(function_of(body), **COLUMNS)


def test_what_is_raised_is_never_looked_at():
    function = function_of("if n < 0:\n    raise ValueError(print(open(s)))\nreturn n")
    assert agree(function, **COLUMNS) == 7 / 8


def test_an_endless_loop_is_left_to_python():
    function = function_of("while n:\n    n -= 1\nreturn n")
    assert agree(function, value=["", ""], n=[-1, 3]) == 0.5


def test_a_long_chain_of_branches_stays_small():
    body = "total = 0\n" + "".join(f"if n > {it}:\n    total += total + 1\n" for it in range(50))
    assert agree(function_of(body + "return total"), **COLUMNS) == 1
