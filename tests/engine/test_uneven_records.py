"""Functions that are lifted over nested and uneven JSON give the bytes and rejects of Python."""

import random
from contextlib import contextmanager
from itertools import accumulate
from unittest.mock import patch

import pytest

from rowlift.engine import chunk_race, kernels, path_lane
from rowlift.io.formats.json import records, uneven
from tests.engine.test_projection import BAD_LINES, ROUNDS, made_up, outcome
from tests.support import field_step, row_step


def builds(body):
    return row_step("transformer", body)


TOTAL = builds(
    """
    items = row.get("items") or []
    return {
        "id": row["id"],
        "email": row["user"]["email"].lower(),
        "age": row["user"].get("traits", {}).get("age"),
        "lat": row["user"]["geo"]["lat"],
        "n": len(items),
        "total": round(sum((it["qty"] * it["price"] for it in items), 0.0), 2),
    }
    """
)
LIFTED = {
    "paths and a list": [TOTAL],
    "filters around it": [
        row_step("filter", 'return row["id"] % 5'),
        row_step("filter", 'return any(it["qty"] for it in row["items"]) or "note" in row'),
        TOTAL,
        field_step("n", "return 10 // (value + row['id'] % 9)"),
    ],
    "absent is not null": [
        builds(
            """
            return {
                "has": "note" in row,
                "note": row.get("note", "none"),
                "keys": len(row),
                "traits": bool(row["user"].get("traits")),
                "object": isinstance(row.get("extra"), dict),
            }
            """
        )
    ],
    "a caught error": [
        builds(
            """
            try:
                return {"first": row["items"][0]["sku"], "age": row["user"]["traits"]["age"]}
            except (KeyError, IndexError, TypeError):
                return {"first": None, "age": -1}
            """
        )
    ],
    "a loop": [
        builds(
            """
            most = 0
            for item in row["items"]:
                if item["qty"] > most:
                    most = item["qty"]
            return {"most": most} if most else []
            """
        )
    ],
    "values that are kept whole": [builds('return {"lon": row["user"]["geo"]["lon"]}')],
}
IN_PYTHON = {
    "the order of keys": [builds('return {"keys": "".join([key for key in row["user"]])}')],
    "the order in a copy": [builds('return {"key": [key for key in {**row["user"]}][0]}')],
    "a whole object": [builds('return {"geo": row["user"]["geo"], "extra": row.get("extra")}')],
    "a change": [builds('row["user"]["email"] = "x"\nreturn {"email": row["user"]["email"]}')],
    "several records": [builds('return [{"sku": it["sku"]} for it in row["items"]]')],
    "nothing kept": [row_step("filter", 'return row["id"] == "none"'), TOTAL],
}


@contextmanager
def counting_lifted():
    """Lifts however small the input, and lists how many records needed no Python."""
    counts, original = [], path_lane.PathLane.on_uneven
    records._decoder.cache_clear()

    def on_uneven(lane, table, columns):
        done = original(lane, table, columns)
        counts.append(table.height - sum(it.in_python for it in columns.lifting.values()))
        return done

    with (
        patch.object(path_lane, "_MOST_DECODED_TWICE", 1),
        patch.object(chunk_race.ChunkRace, "takes_columns", return_value=True),
        patch.multiple(uneven, _REST_CHUNKS=0, _GATHERED_BYTES=3000),
        patch.object(kernels, "_REST_CHUNKS", 0),
        patch.object(path_lane.PathLane, "on_uneven", on_uneven),
    ):
        yield counts


@pytest.mark.parametrize("round", range(ROUNDS))
@pytest.mark.parametrize("name", LIFTED | IN_PYTHON)
def test_nested_columns_give_the_bytes_of_rows(folder, name, round):
    rng = random.Random(f"{name} {round}")
    lines = [made_up(rng, 0) for _ in range(200)]
    lines += [made_up(rng, rng.choice([0, 0, 0.04])) for _ in range(400)]
    lines += [made_up(rng, 0, ", ", ": ") for _ in range(100)]
    for line in BAD_LINES:
        lines.insert(rng.randrange(200, 700), line)
    folder.write("in.jsonl", rng.choice([b"\n", b"\r\n"]).join(lines))
    folder.pipeline(*(LIFTED | IN_PYTHON)[name])
    output = rng.choice(["out.jsonl", "out.csv"])
    with counting_lifted() as counts:
        found = outcome(folder, "in.jsonl", 15_000, output)
    assert sum(counts) > 250 if name in LIFTED else counts
    assert found == outcome(folder, "in.jsonl", 1 << 20, output, lift=False)


@pytest.mark.parametrize(
    "line",
    [
        '{"a":{"v":1,"v":2},"w":1e2}',
        '{"a":{"v":1,"u":1,"u":1},"w":1.5}',
        '{"a":{"v":1},"w":1.10}',
        '{"a":{"v":1},"w":{"k":1,"k":2}}',
        '{"a":{"v":-0},"w":1e999}',
        '{"a":{"v":1.0},"w":7}',
        f'{{"a":{{"v":{2**70}}},"w":1.5}}',
        f'{{"a":{{"v":1}},"w":{"9" * 5000}}}',
        '{"a":{"v":1,"u":' + "[" * 199 + "]" * 199 + '},"w":1.5}',
        '{"a":{"v":1,"u":' + "[" * 198 + "]" * 198 + '},"w":1.5}',
        r'{"a":{"v":1,"u":"\ud800"},"w":1.5}',
        r'{"a":{"\u0076":3},"w":"\u003a"}',
        '{"a":null,"w":null}',
        '{"a":[],"w":true}',
        "null",
    ],
    ids=lambda it: it[:40],
)
def test_one_odd_line_is_treated_as_python_treats_it(folder, line):
    usual = ['{"a":{"v":1,"u":[]},"w":1.5}', '{"w":2.5,"a":{"v":2}}'] * 100
    folder.write("in.jsonl", "\n".join([*usual, *usual, line, *usual]).encode())
    folder.pipeline(builds('return {"v": row["a"]["v"], "w": row["w"]}'))
    with counting_lifted() as counts:
        found = outcome(folder, "in.jsonl", 4000)
    assert sum(counts) > 200
    assert found == outcome(folder, "in.jsonl", 4000, lift=False)


def test_a_sum_over_integers_among_fractions_is_lifted(folder):
    prices = [[], [26], [26, 0.5], [0.1, 0.2, 3]] * 50
    folder.write("in.jsonl", [{"items": [{"price": it} for it in some]} for some in prices])
    folder.pipeline(builds('return {"total": sum(it["price"] for it in row["items"])}'))
    with counting_lifted() as counts:
        written, _ = outcome(folder, "in.jsonl", 4000)
    assert sum(counts) == 200
    assert written.splitlines() == [f'{{"total":{sum(it)}}}' for it in prices]


def test_fractions_that_keep_their_spelling_are_lifted(folder):
    prices = ["12.50", "0.10", "1e2", "-0.00", "7", "2.5"] * 40
    lines = (f'{{"p":{it},"items":[{{"p":{it}}},{{"p":0.20}}]}}' for it in prices)
    folder.write("in.jsonl", "\n".join(lines))
    sums = 'sum(2 * it["p"] for it in row["items"]), sum(it["p"] for it in row["items"])'
    results = f"p, -p, +p, p * 2 + 1, p / 3, round(p, 1), int(p), abs(p), p == 7, max(p, 9), {sums}"
    fields = ", ".join(f'"f{at}": all[{at}]' for at in range(12))
    folder.pipeline(builds(f'p = row["p"]\nall = {results}\nreturn {{{fields}}}'))
    with counting_lifted() as counts:
        found = outcome(folder, "in.jsonl", 4000)
    assert sum(counts) > 100
    assert found == outcome(folder, "in.jsonl", 4000, lift=False)


@pytest.mark.parametrize(
    ("total", "seconds", "chosen"),
    [
        (100, [2, 9, 3, 1, 5, 5], "rcccccc"),
        (100, [2, 9, 3, 3, 9, 9], "rcccrrr"),
        (1, [2] * 6, "r" * 7),
    ],
)
def test_columns_are_kept_only_if_they_were_the_quicker(total, seconds, chosen):
    race = chunk_race.ChunkRace()
    with patch.object(chunk_race, "process_time", side_effect=accumulate(seconds, initial=0)):
        assert "".join("rc"[race.takes_columns(1, total, 10)] for _ in chosen) == chosen


def test_explain_shows_that_such_a_function_lifts(folder):
    folder.write("in.jsonl", b"\n".join(made_up(random.Random(it), 0) for it in range(50)))
    folder.pipeline(TOTAL)
    shown = folder.command("explain p.yaml -i in.jsonl").stdout
    assert "lifted" in shown and "Python" not in shown


def test_a_function_that_does_not_lift_has_only_one_chunk_decoded_twice(folder):
    folder.write("in.jsonl", b"\n".join(made_up(random.Random(it), 0) for it in range(400)))
    folder.pipeline(*IN_PYTHON["the order of keys"])
    with counting_lifted() as counts, patch.object(path_lane, "_MOST_DECODED_TWICE", 0.3):
        outcome(folder, "in.jsonl", 9000)
    assert counts == [0]
