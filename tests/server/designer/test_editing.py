"""Edits change what they are asked to, and leave every other line as it was."""

import json
from textwrap import dedent

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rowlift.catalog.document import parse
from rowlift.model.errors import PipelineError
from rowlift.server.designer.editing import Edit, edited, outline, steps_above

PIPELINE = """\
# Orders.
input:   orders.csv   # spaced oddly

steps:
  # First the types.
  - schema:
      fields:
        id: long  # never empty
        qty: {type: int,  min: 1}

  - name: clean   # two fields
    fields:
      name:
        code: |   # inline
            def transform(value, row):

                return value.strip()
      'tags': {type: tokenize, parameters: {token: "|"}}
      # email: {type: trim}
  - filter: {type: not-empty, parameters: {field: qty}}
# The end.
"""
NAME = ["steps", 1, "fields", "name"]
TAGS = ["steps", 1, "fields", "tags"]
QTY = ["steps", 0, "schema", "fields", "qty"]


def edit(before, op, path, **more):
    return edited(before, "p.yaml", [Edit(op=op, path=path, **more)])[0]


@pytest.mark.parametrize(
    ("op", "path", "more", "old", "new"),
    [
        ("set", ["input"], {"text": "a: b.csv"}, "   orders.csv ", '   "a: b.csv" '),
        ("set", ["input"], {"text": "s3://a:1/b.csv"}, "   orders.csv ", "   s3://a:1/b.csv "),
        ("set", [*QTY, "default"], {"text": "http://a/"}, "min: 1}", "min: 1, default: http://a/}"),
        ("set", [*QTY, "min"], {"typed": "0.10"}, "min: 1}", "min: 0.10}"),
        ("set", [*QTY, "max"], {"typed": "9" * 30}, "min: 1}", f"min: 1, max: {'9' * 30}}}"),
        ("set", [*QTY, "pattern"], {"text": r"\d+"}, "min: 1}", r"min: 1, pattern: '\d+'}"),
        ("set", [*QTY, "default"], {"text": "007"}, "min: 1}", 'min: 1, default: "007"}'),
        ("set", [*QTY, "allowed"], {"typed": "[1,2]"}, "min: 1}", "min: 1, allowed: [1, 2]}"),
        ("set", [*QTY[:-1], "id"], {"typed": "{type: int}"}, "id: long", "id: {type: int}"),
        ("remove", [*QTY, "type"], {}, "type: int,  min", "min"),
        ("remove", [*QTY, "min"], {}, ",  min: 1}", "}"),
        ("remove", [*QTY, "unset"], {}, "", ""),
        ("remove", ["steps", 1, "name"], {}, "name: clean   # two fields\n    ", ""),
        ("rename", TAGS, {"text": "labels"}, "'tags'", "labels"),
        (
            "set",
            ["steps", 2, "name"],
            {"text": "x", "index": 0},
            "- filter",
            "- name: x\n    filter",
        ),
        ("set", [*NAME, "nulls"], {"typed": "skip"}, "strip()\n", "strip()\n        nulls: skip\n"),
        (
            "set",
            [*NAME, "code"],
            {"text": "def transform(value, row):\n\n    return value  # as is\n"},
            "value.strip()",
            "value  # as is",
        ),
        (
            "set",
            [*TAGS, "when", "code"],
            {"text": "def filter(value, row):\n    return value\n"},
            """ {type: tokenize, parameters: {token: "|"}}""",
            """
        type: tokenize
        parameters: {token: "|"}
        when:
          code: |
            def filter(value, row):
                return value""",
        ),
        (
            "insert",
            ["steps", 2],
            {"typed": '{"fields": {"a b": {"type": "trim"}}}'},
            "  - filter",
            "  - fields:\n      a b: {type: trim}\n  - filter",
        ),
        (
            "remove",
            ["steps", 0],
            {},
            PIPELINE[PIPELINE.index("  # First") : PIPELINE.index("\n  - name")],
            "",
        ),
    ],
)
def test_only_the_edited_part_changes(op, path, more, old, new):
    assert old in PIPELINE
    assert edit(PIPELINE, op, path, **more) == PIPELINE.replace(old, new, 1)


def test_a_step_moves_with_its_comments():
    moved = edit(PIPELINE, "move", ["steps", 0], index=2)
    assert sorted(moved.splitlines()) == sorted(PIPELINE.splitlines())
    assert (
        moved.index("# email") < moved.index("- filter") < moved.index("# First the types.\n  - sc")
    )
    assert edit(moved, "move", ["steps", 2], index=0) == PIPELINE


FIELDS = """\
fields:
  # About a.
  a: 1  # beside a
  # Gone for now.
  # old: {type: trim}
  # b: is described here, in a sentence.
  b:
    x: 1
    # under b

  c: 3
"""
A = "  # About a.\n  a: 1  # beside a\n"
B = FIELDS[FIELDS.index("  # b: is") : FIELDS.index("\n  c: 3")]


def test_a_field_takes_its_own_comments_and_no_others():
    assert edit(FIELDS, "remove", ["fields", "a"]) == FIELDS.replace(A, "")
    assert edit(FIELDS, "remove", ["fields", "b"]) == FIELDS.replace(B, "")
    swapped = FIELDS.replace(A, "@").replace(B, A).replace("@", B)
    assert edit(FIELDS, "move", ["fields", "b"], index=0) == swapped


@pytest.mark.parametrize(
    "parked",
    [
        "  # - filter:\n  #     code: |\n  #       def filter(row): return True\n",
        "#  - name: was here\n#    filter: {type: x}\n",
        "  # Too slow.\n  #- {filter: {type: x}}\n",
    ],
)
@pytest.mark.parametrize("own", ["", "  # Its own.\n"])
def test_deleting_a_step_leaves_a_commented_out_one_above_it(parked, own):
    step, other = f"{own}  - a: 1\n", "  - b: 2\n"
    before = f"steps:\n{other}{parked}{step}"
    assert edit(before, "remove", ["steps", 1]) == f"steps:\n{other}{parked}"
    assert edit(f"steps:\n{parked}{step}", "remove", ["steps", 0]) == f"steps: []\n{parked}"


def test_a_setting_that_is_cleared_leaves_its_comments_and_not_its_value():
    before = "p:\n  # Agreed.\n  password: hunter2  # for now\n  user: ada\n"
    after = edit(before, "unset", ["p", "password"])
    assert after == "p:\n  # Agreed.\n  # password:  # for now\n  user: ada\n"
    assert edit(after, "unset", ["p", "user"]) == "p: {}\n  # Agreed.\n  # password:  # for now\n"


@pytest.mark.parametrize(
    ("before", "typed", "after"),
    [
        (
            "k:\n  - a  # first\n  # second\n  - 'b'\n",
            "[z, a, b, c]",
            "k:\n  - z\n  - a  # first\n  # second\n  - 'b'\n  - c\n",
        ),
        (
            "k:\n  10: x  # ten\n  Tpyo: y  # kept\n  2: z\n",
            "{10: x, Typo: y, 2: w, 1: v}",
            'k:\n  10: x  # ten\n  Typo: y  # kept\n  2: w\n  "1": v\n',
        ),
        (
            "k: [\n  a,  # first\n  b  # second\n]\n",
            "[a, b, c]",
            "k: [\n  a,  # first\n  b,  # second\n  c\n]\n",
        ),
        ("k:  # why\n  - a  # first\n", "none", "# first\nk: none  # why\n"),
    ],
)
def test_a_list_or_a_map_that_is_retyped_keeps_its_comments(before, typed, after):
    assert edit(before, "set", ["k"], typed=typed) == after


def test_comments_in_brackets_move_with_their_entries_or_the_edit_is_refused():
    moved = edit("k: [\n  a,  # A\n  b  # B\n]\n", "move", ["k", 0], index=1)
    assert moved == "k: [\n  b,  # B\n  a  # A\n]\n"
    with pytest.raises(PipelineError, match="which entry each comment"):
        edit("k: [a, b,  # whose?\n  c]\n", "remove", ["k", 1])


def test_a_mapping_is_extended_by_lines_with_their_comments():
    block = "d: {type: int}  # guessed\ne:\n  type: record\n"
    lines = "  d: {type: int}  # guessed\n  e:\n    type: record\n"
    assert edit(FIELDS, "extend", ["fields"], block=block) == FIELDS + lines
    assert edit("fields: {}\n", "extend", ["fields"], block=block) == f"fields:\n{lines}"


def test_a_file_needs_no_end_to_its_last_line():
    assert edit("a: 1\nb: 2", "set", ["a"], typed="3") == "a: 3\nb: 2"
    assert edit("a: |\n  code", "set", ["b"], typed="1") == "a: |\n  code\nb: 1"


@pytest.mark.parametrize("empty", ["steps: []  # none\n", "steps:  # none\n"])
def test_a_first_step_makes_the_list_a_block_and_keeps_its_own_comments(empty):
    block = "schema:\n  fields:\n    id: int  # guessed\n"
    assert edit(empty, "insert", ["steps", 0], block=block) == dedent("""\
        steps:  # none
          - schema:
              fields:
                id: int  # guessed
        """)


def test_the_last_step_leaves_an_empty_list():
    assert edit("steps:\n- a: 1\nname: x\n", "remove", ["steps", 0]) == "steps: []\nname: x\n"


def test_a_file_of_only_comments_keeps_them():
    assert edit("# To do\n", "set", ["input"], text="a.csv") == "# To do\ninput: a.csv\n"


@pytest.mark.parametrize("path", [["a", "x"], ["b", "x"]])
def test_what_an_anchor_shares_is_left_to_the_yaml_view(path):
    with pytest.raises(PipelineError, match="change it in the YAML view"):
        edit("a: &shared\n  x: 1\nb: *shared\n", "set", path, typed="2")


def test_a_rename_does_not_swallow_another_key():
    with pytest.raises(PipelineError, match='"name" is already there'):
        edit(PIPELINE, "rename", TAGS, text="name")


def test_the_steps_from_a_line_on_are_blanked_in_place():
    shorter = steps_above(PIPELINE, 16)
    assert shorter.count("\n") == PIPELINE.count("\n")
    assert [list(step) for step in parse(shorter, "").value()["steps"]] == [["schema"]]
    assert parse(steps_above(PIPELINE, 2), "").value()["steps"] is None


TEXTS = st.text() | st.text("ab #:-|>'\"\\{}[],\n\t&*!1.", max_size=12)
VALUES = st.recursive(
    TEXTS | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@given(TEXTS, st.sampled_from([[*NAME, "code"], [*QTY, "min"], ["input"], [*NAME, "new"]]))
def test_any_text_arrives_exactly_and_can_be_typed_again(text, path):
    changed, node = edited(PIPELINE, "", [Edit(op="set", path=path, text=text)])
    for key in path:
        node = node.content[key]
    assert node.value() == text
    assert edit(changed, "set", path, typed=outline(node)["typed"]) == changed


def places(value, path=()):
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in pairs:
        yield value, [*path, key]
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


# Shrinking a failure would take minutes.
@settings(phases=[Phase.generate])
@given(st.data(), st.sampled_from([PIPELINE, json.dumps(parse(PIPELINE, "").value(), indent=1)]))
def test_a_series_of_edits_does_what_it_does_to_plain_data(data, text):
    model = parse(text, "").value()
    for _ in range(3):
        holder, path = data.draw(st.sampled_from(list(places(model))))
        key, listed = path[-1], isinstance(holder, list)
        removable = ["remove"] if len(path) > 1 else []
        op = data.draw(
            st.sampled_from(["set", *removable, *(["insert", "move"] if listed else [])])
        )
        value = {"v": data.draw(VALUES)}
        index = data.draw(st.integers(0, len(holder) - 1))
        text = edit(text, op, path, typed=json.dumps(value), index=index)
        if op == "set":
            holder[key] = value
        elif op == "remove":
            del holder[key]
        else:
            holder.insert(*((key, value) if op == "insert" else (index, holder.pop(key))))
        assert json.dumps(parse(text, "").value()) == json.dumps(model)


@given(
    st.lists(st.sampled_from([*"a:-?[]{},|\n ", "  ", "a: ", "- ", "\n  ", "&x ", "*x", " #c"])),
    st.sampled_from(["set", "unset", "insert", "extend", "remove", "rename", "move"]),
    st.lists(st.sampled_from(["a", "b", 0, 1, -1]), min_size=1, max_size=3),
)
def test_odd_documents_are_edited_or_refused(pieces, op, path):
    try:
        text, root = edited("".join(pieces), "", [Edit(op=op, path=path, text="b\nc\n", index=1)])
    except PipelineError as error:
        assert error.fix
    else:
        assert root.value() == parse(text, "").value()
