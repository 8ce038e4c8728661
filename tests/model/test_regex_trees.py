"""The shapes of Python's private regex parser. Run these first on a new release of Python."""

import re

import pytest

from rowlift.model.regex_trees import UNBOUNDED, one_or_more, parse

CHANGED = "re._parser has changed: update model/regex_trees.py and the modules that import it"
A, B = ("LITERAL", 97), ("LITERAL", 98)


def plain(part):
    if hasattr(part, "name"):
        return part.name
    if isinstance(part, tuple):
        return tuple(map(plain, part))
    return part if part is None or isinstance(part, int) else [plain(it) for it in part]


@pytest.mark.parametrize(
    ("pattern", "nodes"),
    [
        ("a.[^a]", [A, ("ANY", None), ("NOT_LITERAL", 97)]),
        ("[^a-c_]", [("IN", [("NEGATE", None), ("RANGE", (97, 99)), ("LITERAL", 95)])]),
        (r"[\d\W]", [("IN", [("CATEGORY", "CATEGORY_DIGIT"), ("CATEGORY", "CATEGORY_NOT_WORD")])]),
        ("ab|b", [("BRANCH", (None, [[A, B], [B]]))]),
        ("(a)", [("SUBPATTERN", (1, 0, 0, [A]))]),
        ("(?i-s:a)", [("SUBPATTERN", (None, re.IGNORECASE.value, re.DOTALL.value, [A]))]),
        ("a{2,3}?", [("MIN_REPEAT", (2, 3, [A]))]),
        ("a+", [("MAX_REPEAT", (1, plain(UNBOUNDED), [A]))]),
        (r"^\b$", [("AT", "AT_BEGINNING"), ("AT", "AT_BOUNDARY"), ("AT", "AT_END")]),
        (r"\A\Z", [("AT", "AT_BEGINNING_STRING"), ("AT", "AT_END_STRING")]),
        ("(?=a)(?!b)", [("ASSERT", (1, [A])), ("ASSERT_NOT", (1, [B]))]),
    ],
)
def test_the_nodes_keep_their_shapes(pattern, nodes):
    assert plain(parse(pattern)) == nodes, CHANGED


def test_a_tree_knows_its_flags_and_its_shortest_match():
    tree = parse("(?i)ab?")
    assert (tree.state.flags, tree.getwidth()[0]) == (re.IGNORECASE | re.UNICODE, 1), CHANGED


def test_one_node_compiles_with_the_flags_given():
    pattern = one_or_more(*parse("[ab]")[0], re.IGNORECASE | re.UNICODE)
    assert pattern.findall("aB-b") == ["aB", "b"], CHANGED
