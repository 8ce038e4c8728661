"""Any sequence of edits leaves the lines and comments of every other entry as they were.

A document is generated with a record of which entry each of its lines belongs to, so the test does
not rest on the editor's own idea of that.
"""

import json
import random
import re
from itertools import count

import pytest

from rowlift.catalog.document import parse
from rowlift.server.designer.editing import Edit, edited

VALUES = ["x y", "", "a: b # c", "two\nlines\n", 12, True, [1, "b"], {"10": 1, "2": {"k": "v"}}]


class Part:
    """`lines` are the ones that it owns. Those of `loose` stand among its children, unowned."""

    def __init__(self, value=None):
        self.value, self.children, self.lines, self.loose = value, None, [], []
        self.above = None

    def data(self):
        if isinstance(self.children, dict):
            return {key: it.data() for key, it in self.children.items()}
        return self.value if self.children is None else [it.data() for it in self.children]

    def pairs(self):
        found = self.children or {}
        return list(found.items() if isinstance(found, dict) else enumerate(found))

    def walk(self, path=()):
        for key, child in self.pairs():
            yield self, [*path, key], child
            yield from child.walk((*path, key))

    def all_lines(self):
        parts = [self, *(it for _, _, it in self.walk())]
        return [line for it in parts for line in it.lines + it.loose]


def generate(chance):
    """Every line has a number of its own in it."""
    text, numbers = [], count(100)

    def write(owner, line):
        text.append(line.replace("@", str(next(numbers))))
        owner.append(text[-1])

    def fill(parent, margin, depth, listed):
        parent.children = [] if listed else {}
        for _ in range(chance.randint(1, 3)):
            part, key = Part(), f"k{next(numbers)}"
            if chance.random() < 0.2:
                text.append("")
            if chance.random() < 0.25:
                write(parent.loose, f"{margin}# {'- ' * listed}old@:")
                write(parent.loose, f"{margin}#     type: t@")
            if chance.random() < 0.5:
                write(part.lines, f"{margin}# Note @ is about the next line.")
                part.above = text[-1]
            start = margin + ("-" if listed else f"{key}:")
            beside = chance.choice(["", "  # beside @"])
            kind = chance.choice(["text", "code", "flow", *["block"] * 3 * (depth < 3)])
            if kind == "block":
                write(part.lines, start + (beside or " # opens @" * listed))
                fill(part, margin + " " * chance.choice([2, 4]), depth + 1, chance.random() < 0.4)
            elif kind == "code":
                write(part.lines, f"{start} |  # code @")
                write(part.lines, f"{margin}   return @  # no comment")
                part.value = text[-1].strip() + "\n"
            else:
                part.value = f"v{next(numbers)}"
                written = f"[ '{part.value}' ]" if kind == "flow" else part.value
                part.value = [part.value] if kind == "flow" else part.value
                write(part.lines, f"{start}{' ' * chance.randint(1, 3)}{written}{beside}")
            if listed:
                parent.children.append(part)
            else:
                parent.children[key] = part

    root, top = Part(), Part()
    root.children = {"top": top}
    write(root.loose, "# The file's heading @.")
    write(top.lines, "top:")
    fill(top, "  ", 1, listed=False)
    return root, "\n".join(text) + "\n"


def comments(lines):
    found = (re.search(r'# (?!no comment|c").*', line) for line in lines)
    return {it[0] for it in found if it}


def change(chance, root, name):
    """Makes a random edit to the model. Gives it, and the lines that it may touch."""
    parent, path, part = chance.choice(list(root.walk())[1:])
    pairs, listed = parent.pairs(), isinstance(parent.children, list)
    at, index = [key for key, _ in pairs].index(path[-1]), chance.randrange(len(pairs))
    op = chance.choice(["set", "unset", "remove", "move", "add", "add" if listed else "rename"])
    value, touched = chance.choice(VALUES), []
    more = {"typed": json.dumps(value)}
    if op == "set":
        pairs[at], touched = (path[-1], Part(value)), part.all_lines()
    elif op == "add":
        op, path = ("insert", [*path[:-1], index]) if listed else ("set", [*path[:-1], name])
        pairs.insert(index, (name, Part(value)))
    elif op == "move":
        pairs.insert(index, pairs.pop(at))
    elif op == "rename":
        pairs[at], more = (name, part), {"text": name}
        touched = [line for line in part.lines if f"{path[-1]}:" in line]
    else:
        del pairs[at]
        # The only entry leaves brackets on its parent's line.
        opening = [line for line in parent.lines if line != parent.above and not pairs]
        touched = part.all_lines() + opening
    parent.children = [it for _, it in pairs] if listed else dict(pairs)
    return Edit(op=op, path=path, index=index, **more), part, touched


@pytest.mark.parametrize("seed", range(60))
def test_other_lines_and_comments_stay_as_they_were(seed):
    chance = random.Random(seed)
    root, text = generate(chance)
    intact = set(root.all_lines())
    for turn in range(6):
        if not root.children["top"].children:
            break
        edit, part, touched = change(chance, root, f"new{turn}")
        before = text.splitlines()
        text = edited(text, "", [edit])[0]
        lines, story = text.splitlines(), f"{edit}\n" + "\n".join(before) + f"\n---\n{text}"
        assert json.dumps(parse(text, "").value()) == json.dumps(root.data()), story

        intact -= set(touched)
        was, now = ([it for it in side if it in intact] for side in (before, lines))
        assert sorted(was) == sorted(now) if edit.op == "move" else was == now, story
        if edit.op == "remove":
            assert not any(it in text for it in comments(part.lines)), story
        else:
            assert all(it in text for it in comments(before)), story
        for _, _, other in root.walk():
            if other.above and intact.issuperset(other.lines[:2]):
                assert lines[lines.index(other.above) + 1] == other.lines[1], story
