"""What every destination does, whatever is behind it."""

import json

import pytest

from rowlift.catalog.declaration import entries_in
from rowlift.io import connectors
from tests.io.delivery.drivers import deliver, ingest, serving
from tests.io.delivery.harness import Target, targets
from tests.services.programs import wait_for

HOSTILE = (
    "'); DROP TABLE readings; --",
    '"quoted", back\\slash\\',
    "line\nbreak\r\nX-Injected: 1\ttab",
    "a=b,c d=1i 0",
    "# + $SYS/../../up",
    "$where",
    "%s %(n)s {0} {device} ${HOME} %2F",
    "<a href='x'>&amp;</a>",
    "=cmd|' /C calc'!A0",
    "naïve 数 🙂 \u2028\u202e",
    "nul\0bell\a",
    "\\N",
    " ",
)
HOSTILE_NAMES = ('x"; DROP TABLE y; --', "$set", "a.b", "c,d e=f", "%s", "数 '", "</b>")
DEVICES = ("d1", "..%2F.. x", "a+b#c", "$d'\";--")
PATHS = ("/", "/a/b", "/%23/+/%22x%27", "/%E6%95%B0%20,=")


def plain(target, count):
    return [target.record(n, f"text {n}") for n in range(count)]


def assert_holds(target, records, *, tried_again=False):
    """Exactly these, unchanged. Only a second attempt may excuse a repeat."""
    received = target.received()
    if tried_again and target.repeats:
        received = list({json.dumps(it, sort_keys=True): it for it in received}.values())
    added = target.record(0, "").keys() - {"n", "text"}
    records = [{k: v for k, v in it.items() if k not in added} for it in records]
    received = [{k: v for k, v in it.items() if k not in added} for it in received]
    assert sorted(received, key=lambda it: it["n"]) == records


def assert_rejected(rejects, records):
    assert [it["record"] for it in rejects] == records
    assert all(error["code"] and error["message"] for it in rejects for error in it["errors"])


def test_each_record_arrives_once(target):
    records = plain(target, 60)
    assert deliver(target, records) == []
    assert_holds(target, records)


def test_an_outage_is_outlasted(target):
    def recover(process):
        wait_for(lambda: target.was_missed() or process.poll() is not None, "an attempt")
        assert target.was_missed()
        target.come_back()

    records = plain(target, 20)
    target.go_down()
    assert deliver(target, records, recover) == []
    assert_holds(target, records, tried_again=True)


def test_a_batch_that_fails_in_part_loses_nothing_else(target):
    records, bad = plain(target, 20), []
    if target.refused:
        for n in 7, 8, 19:
            records[n] |= target.refused
            bad.append(records[n])
    elif type(target).stumble is Target.stumble:
        pytest.skip("it cannot be made to fail in part, except by an oversized record")
    target.stumble()
    assert_rejected(deliver(target, records), bad)
    assert_holds(target, [it for it in records if it not in bad], tried_again=True)


def test_an_oversized_record_is_one_reject(target):
    records = plain(target, 5)
    records[2] = target.record(2, "x" * (target.oversized or 3_000_000))
    rejects = deliver(target, records)
    assert_rejected(rejects, [records.pop(2)] if target.oversized else [])
    assert_holds(target, records, tried_again=True)


def test_hostile_text_stays_text(target):
    names = dict.fromkeys(HOSTILE_NAMES if target.hostile_names else (), "value")
    records = [target.record(n, text) | names for n, text in enumerate(HOSTILE)]
    bad = [it for it in records if set(it["text"]) & set(target.forbidden)]
    assert_rejected(deliver(target, records), bad)
    assert_holds(target, [it for it in records if it not in bad])


def test_a_killed_server_loses_nothing_and_keeps_each_devices_order(target):
    records = plain(target, 48)

    def send(start, end):
        for n in range(start, end):
            ingest(server, records[n], device=DEVICES[n % 4], path=PATHS[n // 4 % 4])

    def wait_for_all(count):
        server.wait_for(lambda: len({it["n"] for it in target.received()}) >= count)

    with serving(target, target.gated_parameters()) as server:
        send(0, 12)
        wait_for_all(12)
        target.go_down()
        send(12, 24)
        server.wait_for(target.was_missed)
        server.kill()
        target.come_back()
        server.restart()
        # This kill falls wherever it happens to, while deliveries are under way.
        send(24, 36)
        server.restart()
        send(36, 48)
        wait_for_all(48)
        assert server.items("/api/rejects") == []
        assert server.stop() == 0
    assert_holds(target, records, tried_again=True)
    if target.ordered:
        arrivals = list(dict.fromkeys(it["n"] for it in target.received()))
        for device in range(4):
            assert [n for n in arrivals if n % 4 == device] == list(range(device, 48, 4))


def test_every_destination_that_leaves_the_machine_is_in_this_suite():
    entries = entries_in(connectors)
    own = {f"rowlift.io.connectors.{module}" for module in ("file", "embedded", "batch")}
    outward = {it.key for it in entries if it.use == "destination" and it.location not in own}
    assert outward - {it.type for it in targets().values()} == set()
