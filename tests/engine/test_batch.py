"""Splitting arrays, in a server's Flow and in a run."""

import json
from collections import Counter

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.errors import PipelineError
from rowlift.model.flow import Replay
from rowlift.model.messages import CBOR, JSON
from tests.engine.messages import BATCH, HOOK, codes, payload_step, payloads, sent, to_file, values
from tests.support import Folder, field_step, row_step


def test_elements_take_the_arrays_place(flow):
    routed = flow(BATCH, HOOK).run(
        [sent(1), sent(b' [ 1.50 , [{"a": 2}], [] ]', path="/a"), sent([]), sent({})]
    )
    assert payloads(routed, 1) == [b"1", b"1.50", b'{"a": 2}', b"{}"]
    assert routed.lineages[1] == [(0, ()), (1, (0,)), (1, (1, 0)), (3, ())]
    element = routed.deliveries[1][2]
    assert (element.device, element.path, element.time, element.depth) == ("d1", "/a", 5, 2)
    assert payloads(routed, 0) == [b"1.50", b'[{"a": 2}]', b"[]", b'{"a": 2}']
    assert len({"e1", *(it.id for it in routed.deliveries[0])}) == 5


def test_elements_start_from_the_top(flow):
    routed = flow(HOOK, BATCH).run([sent([1, 2])])
    assert values(routed) == [[1, 2], 1, 2]


def test_elements_of_cbor_are_for_other_pipelines(flow):
    splitting = flow(payload_step("cbor-to-json") | BATCH, HOOK, filter={"content_type": CBOR})
    routed = splitting.run([sent(cbor2.dumps(it), CBOR) for it in ([1, 2], 3)])
    assert [(it.payload, it.content_type) for it in routed.deliveries[0]] == [
        *((b"1", JSON), (b"2", JSON))
    ]
    assert (payloads(routed, 1), routed.rejects) == ([b"\x03"], [])


def test_what_is_no_array_and_has_nowhere_to_go_is_rejected(flow):
    splitting = flow(payload_step("cbor-to-json"), BATCH, filter={"content_type": CBOR})
    routed = splitting.run([sent(cbor2.dumps(it), CBOR) for it in ([1], {"n": 2}, [])])
    assert (payloads(routed), codes(routed)) == ([b"1"], [(1, "not_an_array")])
    assert routed.rejects[0].destinations is None
    for steps in [BATCH], [BATCH, BATCH]:
        rejects = flow(*steps).run([sent([1, [2]])]).rejects
        assert [(it.child, it.errors[0].code) for it in rejects] == [
            *(((0,), "not_an_array"), ((1, 0), "not_an_array"))
        ]


def test_what_batch_cannot_read_goes_on_to_later_steps(flow):
    routed = flow(BATCH, HOOK).run([sent(b"[1,"), sent(b"\x81\x01", CBOR), sent(b"[" * 10**6)])
    assert codes(routed) == [(0, "malformed"), (1, "content_type"), (2, "nesting")]
    assert {it.destinations for it in routed.rejects} == {("step 1",)}
    assert len(routed.deliveries[1]) == 3


def rebuilding(copies):
    patch = [{"op": "replace", "path": "", "value": ["x" * 20] * copies}]
    return payload_step("json-patch", patch=json.dumps(patch))


def test_a_loop_ends_at_the_depth_limit(flow):
    routed = flow(rebuilding(1), BATCH, HOOK).run([sent({})])
    assert (codes(routed), routed.rejects[0].child) == ([(0, "batch_depth")], (0, 0, 0, 0))
    assert 1 not in routed.deliveries


def test_one_message_makes_only_so_many_elements(flow):
    limited = flow(rebuilding(10), BATCH, limits={"batch_elements": 50})
    routed = limited.run([sent({}), sent({})])
    assert Counter(origin for origin, _ in routed.lineages[0]) == {0: 50, 1: 50}
    assert "batch_size" in {code for _, code in codes(routed)}


def test_an_element_from_another_pipeline_cannot_be_multiplied(flow):
    routed = flow(rebuilding(10), BATCH).run([sent("x" * 20, depth=1)])
    assert (codes(routed), routed.deliveries) == ([(0, "batch_size")], {})


def test_a_replay_of_an_element_repeats_no_delivery(flow):
    steps = HOOK, BATCH, HOOK
    for port, name in (0, "step 1"), (2, "step 3"):
        routed = flow(*steps).run([sent([1, 2])], {0: Replay(frozenset({name}), (1,))})
        assert {it: values(routed, it) for it in routed.deliveries} == {port: [2]}


def test_a_replay_of_an_array_gives_its_elements_to_every_port(flow):
    splitting = flow(HOOK, BATCH, HOOK)
    routed = splitting.run([sent([1])], {0: Replay(frozenset({"step 2", "step 3"}))})
    assert [values(routed, it) for it in range(3)] == [[1], [1], [1]]
    routed = splitting.run([sent([1])], {0: Replay(frozenset({"step 1"}))})
    assert [values(routed, it) for it in range(3)] == [[[1]], [], []]


def test_batch_takes_no_record_transformer_and_is_no_output(flow):
    with pytest.raises(PipelineError, match="gives records"):
        flow(row_step("transformer", "return [row]") | BATCH)
    with pytest.raises(PipelineError, match="cannot be the output"):
        flow(output={"type": "batch"})


def test_a_run_rejects_an_element_that_its_route_does_not_match(folder):
    steps = [payload_step("cbor-to-json"), BATCH]
    folder.write("p.yaml", json.dumps({"filter": {"content_type": CBOR}, "steps": steps}))
    folder.write("in.messages", [{"content_type": CBOR, "data": [{"a": 1}, {"a": 2}]}])
    report = folder.run("in.messages")
    rejects = folder.records("rejects.jsonl")
    assert [(it["child"], it["errors"][0]["code"]) for it in rejects] == [
        *(([0], "no_route"), ([1], "no_route"))
    ]
    assert (report.destinations["output"].rejected, report.written) == (2, 0)


NESTS = st.recursive(
    st.integers(0, 3).map(lambda n: {"n": n}) | st.just(7), lambda it: st.lists(it, max_size=3)
)
STEPS = [
    BATCH,
    payload_step("inject-path") | BATCH,
    payload_step("extract-timestamp"),
    to_file("copy"),
    field_step("n", "return 6 // value"),
    row_step("filter", "return row['n'] != 3"),
    row_step("transformer", "return [row] * (row['n'] % 3)"),
]


@given(
    st.lists(st.tuples(NESTS, st.sampled_from(["/", "/a", "/b"])), max_size=4),
    st.lists(st.sampled_from(range(len(STEPS))), unique=True),
)
def test_every_port_accounts_for_every_record(tmp_path_factory, messages, chosen):
    folder = Folder(tmp_path_factory.mktemp("run"))
    route = {"path": "/"} if len(chosen) % 2 else {}
    folder.write("p.yaml", json.dumps({"filter": route, "steps": [STEPS[it] for it in chosen]}))
    folder.write("in.messages", [{"data": data, "path": path} for data, path in messages])
    report = folder.run("in.messages")
    rejects = folder.records("rejects.jsonl")
    for name, it in report.destinations.items():
        assert report.read + it.added == it.written + it.filtered + it.rejected
        assert it.rejected == sum(name in each.get("destinations", [name]) for each in rejects)
    assert report.written == len(folder.records("out.jsonl"))


def test_elements_of_a_files_record_are_not_routed(folder):
    patch = json.dumps([{"op": "move", "from": "/all", "path": ""}])
    steps = [payload_step("json-patch", patch=patch) | BATCH]
    folder.write("p.yaml", json.dumps({"filter": {"path": "/boiler"}, "steps": steps}))
    folder.write("in.jsonl", [{"all": [{"all": 1}, {"all": 2}]}])
    folder.run("in.jsonl")
    assert folder.records("out.jsonl") == [{"all": 1}, {"all": 2}]
