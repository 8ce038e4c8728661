"""`--from rejects` after the pipeline has been edited."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.engine.destinations import successors
from rowlift.engine.fan_outs import FanOuts, text_of
from rowlift.model.errors import Invalid
from rowlift.model.identities import Identity
from tests.io.net.stub import Stub, answer
from tests.server.hub.test_edited_replays import EDITS, PASS, hook, taking
from tests.support import row_step

POSITIVE = row_step("filter", "return row['n'] > 0")
PARENT = (0, ())


def replay(folder, *steps, edit=lambda reject: reject):
    """What it writes, and what it rejects."""
    name = f"again{len(folder.names())}"
    folder.write(f"{name}.txt", [edit(it) for it in folder.records("rejects.jsonl")])
    folder.pipeline(*steps)
    folder.run(f"{name}.txt", f"{name}.jsonl", input_format="rejects")
    return folder.records(f"{name}.jsonl"), folder.records("rejects.jsonl")


@pytest.fixture
def refused(folder):
    """A receiver at which the second of two webhooks has refused a record."""
    with Stub() as stub:
        stub.taken = taking(stub, 404)
        folder.pipeline(hook(f"{stub.url}/a"), hook(f"{stub.url}/dead"))
        folder.run(folder.write("in.jsonl", [{"n": 1}]).name)
        yield stub


@pytest.mark.parametrize("change", list(EDITS)[:3])
def test_only_the_destination_that_missed_a_record_gets_it(folder, refused, change):
    assert replay(folder, *EDITS[change](refused.url)) == ([], [])
    assert refused.taken == {"/a": [1], "/b": [1]}


def test_a_reject_whose_destination_is_gone_stays_as_it_was(folder, refused):
    (first,) = folder.records("rejects.jsonl")
    written, (reject,) = replay(folder, PASS, hook(f"{refused.url}/a"))
    assert (written, reject["errors"][0]["code"]) == ([], "destination_gone")
    assert (reject["destinations"], reject["among"]) == (first["destinations"], first["among"])

    def choose(reject):
        del reject["among"]
        return reject | {"destinations": ["output"]}

    assert replay(folder, PASS, hook(f"{refused.url}/a"), edit=choose) == ([{"n": 1}], [])
    assert refused.taken == {"/a": [1]}


def test_steps_with_one_address_are_told_apart_by_their_transformers():
    old = [Identity(f"step {at}", "logs", "same", "same", it) for at, it in enumerate("ab")]
    new = [Identity(f"step {at}", "logs", "same", "same", it) for at, it in enumerate("ba")]
    assert successors(old, new) == {"step 0": "step 1", "step 1": "step 0"}


def fan_out(expression):
    return row_step("transformer", f"import os\nall = row['all']\nreturn {expression}")


FIRST = fan_out("[{'n': n} for n in all]")
MENDS = {
    "skips it": ("[{'n': n} for n in all if n]", []),
    "fills it in": ("[{'n': n or 1} for n in all]", [{"n": 1}]),
    "fills it in with a sibling's value": ("[{'n': n or 9201} for n in all]", [{"n": 9201}]),
    "fills it in and sorts": ("[{'n': n} for n in sorted(n or 1 for n in all)]", [{"n": 1}]),
    "adds a record before it": ("[{'n': n} for n in [7, *all]]", [{"n": None}]),
    "renames the field": ("[{'m': n, 'at': 0} for n in all]", [{"m": None, "at": 0}]),
    "changes all and skips it": ("[{'n': str(n)} for n in all if n]", None),
    "changes all and reverses": ("[{'n': str(n)} for n in all[::-1]]", None),
    "no longer fans out": ("{'all': all}", None),
}


@pytest.mark.parametrize("mend", MENDS)
def test_no_child_of_an_edited_fan_out_is_written_twice(folder, mend):
    expression, expected = MENDS[mend]
    folder.pipeline(FIRST, POSITIVE)
    folder.run(folder.write("in.jsonl", [{"all": [9201, None, 9203]}]).name)
    written, rejects = replay(folder, fan_out(expression))
    if expected is not None:
        assert (written, rejects) == (expected, [])
        return
    assert (written, [it["errors"][0]["code"] for it in rejects]) == ([], ["replay"])
    assert replay(folder, FIRST) == ([{"n": None}], [])


def test_a_child_that_a_destination_refused_is_recognised(folder):
    with Stub() as stub:
        taken, accept = taking(stub), stub.respond
        stub.respond = lambda it: accept(it) if b"5" not in it.body else answer(400)
        folder.pipeline(FIRST, hook(stub.url + "/a"))
        folder.run(folder.write("in.jsonl", [{"all": [5, 6, 7]}]).name)
        stub.respond = accept
        assert replay(folder, fan_out("[{'n': n} for n in all[::-1]]"), hook(stub.url + "/a")) == (
            [],
            [],
        )
    assert taken == {"/a": [6, 7, 5]}


def test_a_child_is_recognised_although_a_field_differs_at_each_call(folder):
    stamped = fan_out("[{'n': n, 'id': os.urandom(8).hex()} for n in all]")
    folder.pipeline(stamped, POSITIVE)
    folder.run(folder.write("in.jsonl", [{"all": [*range(5, 105), None]}]).name)
    written, rejects = replay(folder, stamped)
    assert ([it["n"] for it in written], rejects) == ([None], [])


@given(st.lists(st.integers(2, 9), min_size=2, max_size=70), st.data())
def test_reordering_and_leaving_out_children_never_doubles_one(values, data):
    rejected = data.draw(st.sets(st.integers(0, len(values) - 1), min_size=1))
    edited = data.draw(st.permutations(values))[: data.draw(st.integers(0, len(values)))]
    first, again = FanOuts(), FanOuts()
    first.add(PARENT, None, text_of([{"n": it} for it in values]))
    again.add(PARENT, None, text_of([{"n": it} for it in edited]))
    replayed = Counter()
    for child in rejected:
        (then,) = first.siblings((0, (child,)), None)
        try:
            found = again.follow(PARENT, None, len(edited), child, then)
        except Invalid:
            assert edited != values
        else:
            assert found or values[child] not in edited
            replayed.update(edited[at] for at in found.values())
    assert replayed <= Counter(values[at] for at in rejected)


def as_first_released(reject):
    return {key: it for key, it in reject.items() if key not in ("among", "siblings", "run")}


def by_position(folder):
    kept = (folder.path / "rejects.jsonl").rename(folder.path / "kept.txt").name
    folder.run(kept, "chosen.jsonl", "input.by_position=true", input_format="rejects")
    return folder.records("chosen.jsonl")


def test_an_old_reject_goes_to_a_numbered_step_only_on_request(folder, refused):
    first, second = hook(f"{refused.url}/a"), hook(f"{refused.url}/b")
    _, (reject,) = replay(folder, second, first, edit=as_first_released)
    assert (reject["errors"][0]["code"], refused.taken) == ("destination_gone", {"/a": [1]})
    folder.pipeline(first, second)
    by_position(folder)
    assert refused.taken == {"/a": [1], "/b": [1]}


def test_an_old_reject_takes_a_child_by_its_position_only_on_request(folder):
    folder.pipeline(FIRST, POSITIVE)
    folder.run(folder.write("in.jsonl", [{"all": [9201, None, 9203]}]).name)
    skipping = fan_out("[{'n': n} for n in all if n]")
    written, (reject,) = replay(folder, skipping, POSITIVE, edit=as_first_released)
    assert (written, reject["errors"][0]["code"]) == ([], "replay")
    folder.pipeline(FIRST)
    assert by_position(folder) == [{"n": None}]
