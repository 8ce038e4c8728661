import copy

import pytest

from rowlift.engine.analysis import analyse
from rowlift.model.functions import Loaded
from tests.corpus import CASES
from tests.engine.analysis.snippets import cases, define, judge

# ruff: noqa: E501


@pytest.mark.parametrize(
    "source",
    cases("""
f = lambda v, r: r["a"] + r.get("b", 0)
f = lambda v, r: "a" in r and "b" not in r
f = lambda v, r: r["a" if v else "b"]["inner"]
f = lambda v, r: [r[k] for k in ("a", "b")]
f = lambda v, r: f"{r['a']:>{r['b']}}"
KEYS = ["a", "b"] ~ f = lambda v, r: any(r.get(k) for k in sorted(KEYS))
KEYS = {"a": "x", "b": "y"} ~ f = lambda v, r: {new: r[old] for old, new in KEYS.items()}
def make(k): return lambda v, r, other="b": r[k] + r[other] ~ f = make("a")
def pick(record, key): return record[key] ~ f = lambda v, r: pick(r, "a") + pick(key="b", record=r)
def f(v, r): alias = r; get = alias.get; return get("a"), alias["b"]
def f(v, r): ~  try: return r["a"] ~  except KeyError: return r["b"]
def wrap(g): return lambda *args, **kwargs: g(*args, **kwargs) ~ f = wrap(lambda v, r: r["a"] + r["b"])
class C: ~  key = "a" ~  def __call__(self, v, r): return r[self.key], r["b"] ~ f = C()
both = operator.itemgetter("a", "b") ~ f = lambda v, r: both(r)
"""),
)
def test_exact_keys(source):
    behaviour = judge(source)
    assert sorted(behaviour.row_reads) == sorted(behaviour.names) == ["a", "b"]
    assert not behaviour.changes_row


def test_keys_from_config():
    config = {"from": ["a", "b"], "unused": "c"}
    assert judge("f = lambda v, r, c: [r[k] for k in c['from']]", config).row_reads == ("a", "b")


def test_an_ignored_row():
    assert judge("f = lambda v, r: v.upper()").row_reads == ()


@pytest.mark.parametrize(
    "use",
    cases("""
return r
return [{"x": r}]
return r[v]
return r["x" + v]
return v in r
return len(r)
return bool(r)
return 1 if r else 0
return r == {}
return list(r)
return r.keys()
return {**r}
return r | {}
return dict(r)
return r.copy()
return "{x}".format(**r)
return "{x}".format_map(r)
return "%(x)s" % r
return f"{r}"
return json.dumps(r)
return (lambda **k: k)(**r)
return [k for k in r]
return print(r)
raise ValueError(r)
parts = v.split(); parts.append(r); return parts
r["x"] = 1
global key; key = v; return r[key]
keys.append(v); return [r[k] for k in keys]
return [r[k] for k in many]
match r: ~   case {"x": x}: return x
"""),
)
def test_any_other_use_needs_the_whole_row(use):
    start = (
        "key = 'a' ~ keys = ['a'] ~ many = list(map(str, range(9999))) ~ def f(v, r): ~  r['a'] ~  "
    )
    behaviour = judge(start + use)
    assert behaviour.row_reads is None
    assert "a" in behaviour.names


@pytest.mark.parametrize(
    "body",
    cases("""
r["a"] = 1
del r["a"]
r.pop("a")
r.update(a=1)
r |= {"a": 1}
r["a"].append(1)
r.get("a")["b"][0] = 1
v.sort()
v += [1]
v[:] = []
(v or []).append(1)
dict(r)["a"].clear()
r.copy()["a"].clear()
list(v)[0].clear()
v[1:][0].clear()
(v + [])[0].clear()
max(v, r["a"]).clear()
next(iter(v)).clear()
[x.clear() for x in r.values()]
[x.clear() for _, x in enumerate(v)]
a, *b = v; b[0].clear()
(lambda x: x.clear())(v)
sorted(v, key=lambda x: x.pop())
out = {}; out["k"] = v; out["k"].clear()
out = json.loads("[]"); out.append(v); out[0].clear()
heapq.heapify(v)
random.shuffle(v)
os.unheard_of(v)
"""),
)
def test_changes_to_the_row(body):
    assert judge("def f(v, r): " + body).changes_row


@pytest.mark.parametrize(
    "body",
    cases("""
return r
return {**r, "a": 1}
out = dict(r); out["a"] = 1; del out["b"]; return out
r = r.copy(); r.pop("a"); return r
xs = list(v); xs.append(1); xs.sort(); return xs
xs = v.split(); xs.pop(); return xs
v += 1; return v
v = v.strip(); v += "x"; return v
out = copy.deepcopy(r); out["a"].append(1)
print(r); logging.info("%s", r)
"""),
)
def test_copies_leave_the_row_alone(body):
    assert not judge("def f(v, r): " + body).changes_row


def test_an_editing_function_gets_the_row_first():
    rename = Loaded(lambda row, key, to: row.__setitem__(to, row.pop(key)), ("b",), edits=True)
    (behaviour,) = analyse([(rename, "field")])
    assert (behaviour.kind, behaviour.row_reads, behaviour.changes_row) == ("pure", None, True)


def test_names_through_an_envelope():
    made = define("""
def inner(record): return record["value"]["a"], record["metadata"]["topic"]
def f(row): return inner({"key": None, "value": row, "metadata": {}})
""")
    assert analyse([(Loaded(made["f"]), "record")])[0].names == ("a",)


def outcome(case, row, given):
    try:
        return repr(case.function(row[case.field], given) if case.field else case.function(given))
    except Exception as error:
        return repr(error)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_claims_about_the_corpus_hold_when_it_runs(case):
    (behaviour,) = analyse([(Loaded(case.function), case.role)])
    assert behaviour.kind != "stateful"
    assert case.role == "record" or (behaviour.row_reads is not None and not behaviour.changes_row)
    for row in case.rows:
        whole = copy.deepcopy(row)
        expected = outcome(case, row, whole)
        assert behaviour.changes_row or repr(whole) == repr(row)
        if behaviour.row_reads is not None:
            narrow = {key: row[key] for key in behaviour.row_reads if key in row}
            assert outcome(case, row, narrow) == expected
