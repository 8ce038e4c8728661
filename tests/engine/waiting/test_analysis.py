"""The analysis follows awaits and batches, since a run gives a function only what it reads."""

import pytest

from rowlift.engine.analysis import analyse
from rowlift.model.functions import Loaded

HELPERS = """
import asyncio
seen = []
async def same(it): return it
class Holder:
    def __init__(self, row): self.row = row
    async def __aenter__(self): return self.row
    async def __aexit__(self, *_): pass
async def f(value, row):
    await asyncio.sleep(0)
"""


def behaviour(source, **more):
    exec(source, names := {"__name__": "own"})
    return analyse([(Loaded(names["f"], **more), "field")])[0]


@pytest.mark.parametrize(
    ("body", "kind", "reads", "changes"),
    [
        ("return row['a']", "unknown", ("a",), False),
        ("return (await same(row))['b']", "unknown", ("b",), False),
        ("(await same(row))['c'] = 1", "unknown", None, True),
        ("async with Holder(row) as it: return it['d']", "unknown", ("d",), False),
        ("(await same(seen)).append(1)", "stateful", None, True),
    ],
)
def test_what_is_awaited_is_followed(body, kind, reads, changes):
    found = behaviour(f"{HELPERS}    {body}")
    assert (found.kind, found.changes_row) == (kind, changes)
    assert changes or found.row_reads == reads


def test_a_row_that_goes_through_asyncio_is_needed_whole():
    found = behaviour(f"{HELPERS}    return (await asyncio.gather(same(row)))[0]['a']")
    assert found.row_reads is None


@pytest.mark.parametrize(("body", "changes"), [("it['a']", False), ("it.pop('a')", True)])
def test_a_change_to_a_row_of_a_batch_is_seen(body, changes):
    found = behaviour(f"def f(values, rows): return [{body} for it in rows]", batched=True)
    assert found.changes_row == changes
