"""What a Flow makes of messages."""

import os
import pickle

import cbor2
import pytest

from rowlift.io.formats.messages import MessageChunk
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Replay
from rowlift.model.messages import BINARY, CBOR, JSON
from rowlift.runtime.workers.supervisor import process_pool
from tests.engine.messages import HOOK, codes, payload_step, payloads, sent, to_file, values
from tests.support import field_step, row_step

PATHS = ["/", "/a", "/a/", "/a/b", "/ab"]
ODD = b'{ "a" : 1.50,\n "b": 1e2 }\n'


@pytest.mark.parametrize(
    ("route", "matched"),
    [
        ({}, PATHS),
        ({"path": "*"}, PATHS),
        ({"path": "/a/"}, ["/a", "/a/"]),
        ({"path": "/a/*"}, ["/a/", "/a/b"]),
        ({"path": "/a*", "content_type": "Application/JSON"}, ["/a", "/a/", "/a/b", "/ab"]),
        ({"path": "*", "content_type": CBOR}, []),
    ],
)
def test_the_route_filters_the_rest(flow, route, matched):
    routed = flow(HOOK, filter=route).run([sent(1, path=it) for it in PATHS])
    assert [it.path for it in routed.deliveries.get(0, ())] == matched
    assert (routed.filtered, routed.rejects) == (5 - len(matched), [])


def test_a_payload_that_no_step_changes_keeps_its_bytes(flow):
    steps = row_step("filter", "return row['a'] > 1"), field_step("absent", "return 0")
    routed = flow(*steps, HOOK, to_file("records")).run([sent(ODD), sent({"a": 0})])
    assert payloads(routed, 0) == payloads(routed, 1) == [ODD]
    assert routed.filtered == 1


def test_a_filter_that_changes_its_row_changes_the_payload(flow):
    routed = flow(row_step("filter", "row['c'] = 2\nreturn True"), HOOK).run([sent(ODD)])
    assert payloads(routed) == [b'{"a":1.50,"b":1e2,"c":2}']


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("application/senml+json", b'{"n": 1}', b'{"n":2}'),
        (CBOR, cbor2.dumps({"n": 1, 7: b"\xff"}), cbor2.dumps({"n": 2, 7: b"\xff"})),
    ],
)
def test_a_record_goes_back_in_the_syntax_that_it_came_in(flow, kind, given, expected):
    routed = flow(field_step("n", "return value + 1"), HOOK, to_file("r")).run([sent(given, kind)])
    assert [(it.payload, it.content_type) for it in routed.deliveries[0]] == [(expected, kind)]
    assert (values(routed, 1)[0]["n"], routed.deliveries[1][0].content_type) == (2, JSON)


def test_a_record_step_rejects_what_is_no_record(flow):
    given = [sent([1]), sent(b"\x00", BINARY), sent(b"{"), sent(b"\x01", CBOR), sent({"n": 1})]
    routed = flow(field_step("n", "return value + 1"), HOOK).run(given)
    assert [code for _, code in codes(routed)] == [
        *("not_a_record", "content_type", "malformed", "not_a_record")
    ]
    assert {it.errors[0].field for it in routed.rejects} == {None}
    assert (values(routed), routed.lineages[0]) == ([{"n": 2}], [(4, ())])


def test_only_its_destination_sees_a_transformer(flow):
    given = sent(cbor2.dumps({"ts": 1700000000, "n": 1}), CBOR)
    routed = flow(
        payload_step("cbor-to-json") | HOOK,
        HOOK,
        payload_step("cbor-to-json"),
        payload_step("extract-timestamp") | HOOK,
        row_step("transformer", "row['n'] = 9\nreturn row") | HOOK,
        HOOK,
    ).run([given])
    whole = b'{"ts":1700000000,"n":1}'
    assert [(it.payload, it.content_type, it.time) for (it,) in routed.deliveries.values()] == [
        (whole, JSON, 5),
        (given.payload, CBOR, 5),
        (b'{"n":1}', JSON, 1700000000 * 10**9),
        (b'{"ts":1700000000,"n":9}', JSON, 5),
        (whole, JSON, 5),
    ]
    assert len({it.key for (it,) in routed.deliveries.values()}) == 5


def test_a_failure_beside_a_destination_costs_only_that_one(flow):
    steps = payload_step("inject-path") | HOOK, to_file("records"), HOOK
    routed = flow(*steps, payload_step("inject-path"), HOOK).run([sent(b"\x00", BINARY)])
    assert list(routed.deliveries) == [2]
    assert [it.destinations for it in routed.rejects] == [("step 1",), ("records",), ("step 5",)]


def test_every_kind_of_step_mixes(flow):
    routed = flow(
        payload_step("cbor-to-json"),
        {"schema": {"fields": {"day": {"type": "date"}, "n": {"type": "int", "min": 1}}}},
        row_step("transformer", "return [{'i': i, 'y': row['day'].year} for i in range(row['n'])]"),
        payload_step("inject-path"),
        field_step("a.i", "return value * 10"),
        payload_step("inject-metadata") | HOOK,
    ).run([sent(cbor2.dumps({"day": "2024-01-31", "n": n}), CBOR, path="/a") for n in ("2", 0)])
    assert [it["data"] for it in values(routed)] == [{"a": {"i": i, "y": 2024}} for i in (0, 10)]
    assert {it["project_id"] for it in values(routed)} == {"plant"}
    assert routed.lineages[0] == [(0, (0,)), (0, (1,))]
    assert (routed.rejected, routed.rejects[0].step) == ([1], "step 2")


def test_a_child_has_an_id_of_its_own_that_a_replay_repeats(flow):
    fanning = flow(row_step("transformer", "return [row, row]"), HOOK, HOOK)
    first = fanning.run([sent({})]).deliveries[1]
    again = fanning.run([sent({})], {0: Replay(frozenset({"step 3"}), (1,))})
    assert len({"e1", first[0].id, first[1].id}) == 3
    assert again.deliveries == {1: first[1:]}


def test_a_function_knows_its_message(flow):
    about = "import rowlift\nm = rowlift.message()\nreturn [m.device, m.path, m.time.year]"
    steps = payload_step("extract-timestamp"), field_step("m", about, new=True), HOOK
    routed = flow(*steps).run([sent({"t": 1700000000}, path="/a"), sent({}, device="d2")])
    assert values(routed) == [{"m": ["d1", "/a", 2023]}, {"m": ["d2", "/", 1970]}]


@pytest.mark.parametrize(
    "grow",
    [
        [payload_step("inject-metadata"), HOOK],
        [payload_step("inject-metadata") | HOOK],
        [field_step("a", "return 'x' * 40"), HOOK],
        [field_step("a", "return 'x' * 40"), payload_step("inject-path"), HOOK],
    ],
)
def test_the_limit_on_a_message_holds_before_and_after_steps(flow, grow):
    routed = flow(*grow, limits={"message_bytes": 30}).run([sent({"a": 1}), sent({"a": "x" * 30})])
    assert (codes(routed), routed.deliveries) == ([(0, "too_large"), (1, "too_large")], {})
    assert routed.rejects[1].step == "input"


def test_a_raised_limit_reaches_the_payload_transformers(flow):
    large = sent(b"x" * (7 << 20), BINARY)
    assert codes(flow(payload_step("base64"), HOOK).run([large])) == [(0, "too_large")]
    assert (
        not flow(payload_step("base64"), HOOK, limits={"message_bytes": "10MiB"})
        .run([large])
        .rejects
    )


def test_a_value_that_json_cannot_hold_costs_one_message(flow):
    routed = flow(field_step("a", "return float(value)"), HOOK).run(
        [sent({"a": it}) for it in ("1", "nan", "3")]
    )
    assert (values(routed), codes(routed)) == ([{"a": 1}, {"a": 3}], [(1, "not_finite")])


def test_no_spelling_is_inferred_and_none_stops_the_flow(flow):
    days = flow({"schema": {"fields": {"d": {"type": "date"}}}}, HOOK)
    routed = days.run([sent({"d": it}) for it in ("31/01/2024", "03/04/2024", "2024-04-03")])
    assert values(routed)[-1] == {"d": "2024-04-03"}
    assert 1 in routed.rejected


def test_a_function_cannot_stop_the_flow(flow):
    stop = "import rowlift\nif value: raise rowlift.RunError('stop')\nreturn value"
    routed = flow(field_step("a", stop), HOOK).run([sent({"a": 1}), sent({"a": 0})])
    assert (values(routed), codes(routed)) == ([{"a": 0}], [(0, "exception")])


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([field_step("a", "return 1")], "has no destination"),
        ([{"filter": {"type": "dedupe", "parameters": {"keep": "last"}}}, HOOK], "never ends"),
        ([{"fields": {"a": {"type": "inject-path"}}}, HOOK], "cannot stand under fields"),
        ([{"transformer": {"type": "inject-path", "version": "v2"}}, HOOK], "no version v2"),
        ([{"filter": {"code": "import absent\ndef filter(row): return 1"}}, HOOK], "absent"),
    ],
)
def test_a_pipeline_that_cannot_serve_is_refused(flow, steps, cause):
    with pytest.raises(PipelineError, match=cause):
        flow(*steps)


def test_any_message_crosses_to_a_worker():
    for odd in sent(1), sent(1, time=2**70), sent(1, device="\udc80"):
        chunk = MessageChunk([odd], {0: Replay(child=(1,))})
        assert pickle.loads(pickle.dumps(chunk, 5)) == chunk


RISKY = """
import os, signal, time
seen = []
def transform(value, row):
    seen.append(value)
    if value == "crash":
        os._exit(1)
    if value == "deaf":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    if value in ("hang", "deaf"):
        time.sleep(600)
    return os.getpid() if value == "pid" else len(seen)
"""


@pytest.fixture
def pool():
    with process_pool(1, "production") as pool:
        yield pool


def run(flow, *given):
    return flow.run([sent({"a": it}) for it in given])


def test_hangs_and_crashes_of_a_stateful_function_cost_only_their_messages(flow, pool):
    risky = flow({"fields": {"a": {"code": RISKY}}}, HOOK, pool=pool, timeout=0.5)
    routed = run(risky, 0, *["crash"] * 21, "deaf", "hang", 0)
    assert [code for _, code in codes(routed)] == ["crash"] * 21 + ["timeout"] * 2
    assert routed.lineages[0] == [(0, ()), (24, ())]
    assert values(run(risky, 0)) == [{"a": 4}]


def test_a_worker_that_died_idle_costs_nothing(flow, pool):
    risky = flow({"fields": {"a": {"code": RISKY}}}, HOOK, pool=pool)
    os.kill(values(run(risky, "pid"))[0]["a"], 9)
    assert values(run(risky, 0, 0)) == [{"a": 1}, {"a": 2}]


def test_a_crash_beside_a_destination_costs_only_that_one(flow, pool):
    fatal = row_step("transformer", "import os\nreturn os._exit(1) if row['a'] else row")
    routed = run(flow(fatal | HOOK, HOOK, pool=pool), 0, 1)
    assert (values(routed, 0), values(routed, 1)) == ([{"a": 0}], [{"a": 0}, {"a": 1}])
    assert [it.destinations for it in routed.rejects] == [("step 1",)]


def test_flows_that_share_a_worker_keep_their_own_state(flow, pool):
    flows = [flow({"fields": {"a": {"code": RISKY}}}, HOOK, pool=pool) for _ in range(2)]
    assert [values(run(it, 0))[0]["a"] for it in flows * 3] == [1, 1, 2, 2, 3, 3]
