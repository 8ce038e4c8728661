"""The paths that a function is found to read. A path that ends in `?` is only entered."""

import textwrap

import pytest

from rowlift.engine.analysis.paths import paths_read


def found(body, role="record", above=""):
    source = f"{above}\ndef transform(row):\n" + textwrap.indent(body, "    ")
    names = {"__rowlift_source__": source}
    exec(compile(source, "<test>", "exec"), names)
    projection, passes = paths_read(names["transform"], role)
    if projection.everything:
        return "everything"
    leaves = [
        ".".join(path) + "?"
        for path in projection.entered - projection.whole - {()}
        if not any(it[: len(path)] == path != it for it in projection.whole | projection.entered)
    ]
    return " ".join(sorted([*map(".".join, projection.whole), *leaves]) + ["passes"] * passes)


@pytest.mark.parametrize(
    "body, expected",
    [
        ('return {"x": row["a"]["b"]}', "a.b"),
        ('return {"x": row.get("a", {}).get("b", row["c"])}', "a.b c"),
        ('return {"x": (row.get("a") or {}).get("b")}', "a.b"),
        ('user = row["a"]\nreturn {"x": user["b"], "y": user["c"][0]["d"]}', "a.b a.c.d"),
        ('return {"x": sum(it["n"] for it in row["a"] if it["ok"] == 1)}', "a.n a.ok"),
        ('return {"x": len(row["a"]), "y": "k" in row["b"], "z": not row["c"]}', "a? b? c?"),
        ('n = 0\nfor it in row["a"]:\n    n += it["n"]\nreturn {"n": n}', "a.n"),
        ('row["x"] = row["a"]["b"]\ndel row["c"]\nreturn row', "a.b passes"),
        ('return [{**row, "it": it["n"]} for it in row["a"]]', "a.n passes"),
        ('return dict(row, x=row["a"]) if row["b"] is None else []', "a b? passes"),
        ('row.update(x=row.pop("a"))\nreturn row | {"y": 1}', "a passes"),
        ('row["n"] += 1\nreturn row', "n passes"),
        ('try:\n    return {"x": row["a"]["b"]}\nexcept KeyError:\n    return []', "a.b"),
    ],
)
def test_paths_that_are_followed(body, expected):
    assert found(body) == expected


@pytest.mark.parametrize(
    "body, expected",
    [
        ('row["b"] = row["a"]\nreturn row', "a passes"),
        ('return row["a"]', "a"),
        ('return {**row["a"], "x": 1}', "a"),
        ('return {"x": row["a"] == {"b": 1}}', "a"),
        ('return {"x": row["a"][row["k"]]["b"]}', "a k"),
        ('return {"x": row["a"][1:]}', "a"),
        ('return {"x": dict(row["a"])["b"]}', "a"),
        ('x, y = row["a"]\nreturn {"x": x["b"]}', "a"),
        ('user = row["a"]\nreturn {"x": (lambda: user)()}', "a"),
        ('for _ in "ab":\n    x = str(y) if _ == "b" else 1\n    y = row["a"]\nreturn {}', "a"),
        ('match row["a"]:\n    case {"b": b}:\n        return {"b": b}', "a"),
        ('len = str\nreturn {"x": len(row["a"])}', "a"),
        ('return {"x": row}', "everything"),
        ('return {"x": f"{row}"}', "everything"),
        ("return {key: value for key, value in row.items()}", "everything"),
        ("return {key: row[key] for key in row}", "everything"),
        ("rows = []\nrows.append(row)\nreturn rows", "everything"),
        ("global last\nlast = row\nreturn {}", "everything"),
    ],
)
def test_any_other_use_reads_the_value_whole(body, expected):
    assert found(body) == expected


def test_a_built_in_that_the_module_replaces_is_any_other_call():
    assert found('return {"x": len(row["a"])}', above="len = repr") == "a"


def test_only_a_record_function_passes_its_row_on():
    assert found("return row", "filter") == "everything"


def test_a_loop_that_descends_without_end_reads_the_deepest_level_whole():
    paths = found('node = row\nwhile node:\n    node = node["n"]\nreturn {}').split()
    assert [it for it in paths if not it.endswith("?")] == [".".join("n" * 12)]
