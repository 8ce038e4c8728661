"""Replays and backlogs after a pipeline is edited, against a real receiver and a real broker."""

import json
import sqlite3
import threading
import uuid
from contextlib import closing, contextmanager

import pytest

from rowlift.io.store.reject_summaries import RejectSelection
from rowlift.server.hub import outbox_sender
from rowlift.server.hub.placing import Choice, Target
from tests.io.net.stub import answer
from tests.io.store.remake_format import dump_of
from tests.server.hub.support import STREAM, numbered, received, webhook
from tests.support import row_step

PASS = row_step("filter", "return True")
STATE = {"destination": {"type": "lightdb-state"}}


def hook(url, name=None, **parameters):
    step = webhook(url, name, **parameters)
    return step if name else {"destination": step["destination"]}


def taking(stub, dead=503):
    """What the receiver has taken, by path. It fails every path that has "dead" in it."""
    taken = {}

    def respond(request):
        if "dead" in request.path:
            return answer(dead)
        taken.setdefault(request.path, []).append(json.loads(request.body)["n"])
        return answer()

    stub.respond = respond
    return taken


def edit(site, *steps, stem="p"):
    site.reloaded(stem, lambda: site.pipeline(stem, *steps))


def replay(site, **more):
    count = site.hub.replay(**more)
    site.settle()
    return count


def backlog_of(site, count):
    """The destination that has that many messages waiting, once it has failed."""
    return site.wait_for(
        lambda: next(
            (it for it in site.hub.status().destinations if it.backlog == count and it.error), None
        )
    )


EDITS = {
    "mended, below a new step": lambda url: [PASS, hook(f"{url}/a"), hook(f"{url}/b")],
    "mended and moved up": lambda url: [hook(f"{url}/b"), hook(f"{url}/a")],
    "mended and named": lambda url: [hook(f"{url}/a", "first"), hook(f"{url}/b", "second")],
    "mended, beside another type": lambda url: [hook(f"{url}/a"), STREAM, hook(f"{url}/b")],
}


@pytest.mark.parametrize("change", EDITS)
def test_only_the_destination_that_was_given_up_gets_the_replay(site, stub, change):
    taken = taking(stub)
    site.pipeline("p", hook(f"{stub.url}/a"), hook(f"{stub.url}/dead"))
    site.send(*numbered(3))
    site.wait_for(lambda: taken == {"/a": [0, 1, 2]})
    site.hub.abandon(backlog_of(site, 3).id)
    site.settle()
    edit(site, *EDITS[change](stub.url))
    assert replay(site) == 3
    assert (taken, site.stored(), site.rejects()) == ({"/a": [0, 1, 2], "/b": [0, 1, 2]}, [], [])


def test_destinations_are_followed_through_many_edits_and_a_restart(site, stub):
    taken = taking(stub, 404)
    site.pipeline("p", hook(f"{stub.url}/a"), hook(f"{stub.url}/dead"))
    site.send({"n": 0})
    site.settle()
    edit(site, hook(f"{stub.url}/dead"), hook(f"{stub.url}/a2"))
    site.stop()
    site.pipeline("p", hook(f"{stub.url}/b"), hook(f"{stub.url}/a2"))
    assert replay(site) == 1
    assert taken == {"/a": [0], "/b": [0]}


@pytest.mark.parametrize("paths", [["/a"], ["/c", "/d"]], ids=["deleted", "both changed"])
def test_a_reject_whose_destination_is_in_doubt_stays_until_one_is_chosen(site, stub, paths):
    taken = taking(stub, 404)
    site.pipeline("p", hook(f"{stub.url}/a"), hook(f"{stub.url}/dead"))
    site.send({"n": 0})
    site.settle()
    edit(site, STREAM, *(hook(stub.url + it) for it in paths))
    assert (replay(site), len(site.rejects())) == (0, 1)
    assert replay(site, choice=Choice({None: Target("p", "store")})) == 1
    assert (taken, site.stored(), site.rejects()) == ({"/a": [0]}, numbered(1), [])


def test_each_destination_in_doubt_is_chosen_on_its_own(site, stub):
    taken, check = taking(stub), row_step("filter", "return 1 / 0")
    site.pipeline("p", STREAM, check, hook(f"{stub.url}/a"), hook(f"{stub.url}/b"))
    site.send({"n": 0})
    site.settle()
    edit(site, STREAM, hook(f"{stub.url}/c"), hook(f"{stub.url}/d"))
    first, second = site.hub.missing(RejectSelection())
    targets = {first: Target("p", "step 2")}
    assert (second, replay(site, choice=Choice(targets))) == (Target("p", "step 4"), 0)
    assert replay(site, choice=Choice(targets | {second: Target("p", "step 3")})) == 1
    assert (taken, site.stored(), site.rejects()) == ({"/c": [0], "/d": [0]}, numbered(1), [])


def test_a_replay_that_waits_in_the_inbox_follows_a_later_edit(site, stub):
    taken, hold = taking(stub, 404), site.folder.path / "hold"
    waiting = f"import os, time\nwhile os.path.exists({str(hold)!r}): time.sleep(0.01)\nreturn True"
    site.pipeline("p", row_step("filter", waiting), hook(f"{stub.url}/a"), hook(f"{stub.url}/dead"))
    site.send({"n": 0})
    site.settle()
    hold.touch()
    assert site.hub.replay() == 1
    edit(site, PASS, hook(f"{stub.url}/b"), hook(f"{stub.url}/a"))
    site.settle()
    assert (taken, site.rejects()) == ({"/a": [0], "/b": [0]}, [])


def test_a_failure_below_the_destination_that_was_owed_makes_no_second_reject(site, stub):
    stub.script(answer(400), answer())
    site.pipeline("p", hook(stub.url), row_step("filter", "return 1 / 0"), STREAM)
    site.send({"n": 0})
    site.settle()
    for expected in 2, 1:
        assert replay(site) == expected
    assert (received(stub), [it.destinations for it in site.rejects()]) == ([0, 0], [("store",)])


@pytest.mark.parametrize("stopped", [False, True])
def test_a_renamed_file_keeps_its_rejects_and_its_backlog(site, stub, stopped):
    taken = taking(stub)
    site.pipeline("p", row_step("filter", "return 1 / row['n']"), hook(f"{stub.url}/dead"))
    site.send(*numbered(3))
    backlog_of(site, 2)
    if stopped:
        site.stop()
    site.remove("p")
    site.pipeline("q", hook(f"{stub.url}/b"))
    site.wait_for(lambda: "q" in site.hub.specs())
    site.send({"n": 3})
    site.start()
    assert replay(site, pipeline="q") == 1
    assert (taken, site.rejects()) == ({"/b": [1, 2, 3, 0]}, [])

    edit(site, STREAM)
    site.send({"n": 4})
    site.start()
    site.settle()
    assert (taken, site.stored()) == ({"/b": [1, 2, 3, 0, 4]}, [{"n": 4}])


def test_a_renamed_file_keeps_what_waits_in_its_inbox(site):
    site.pipeline("p", STREAM)
    site.start()
    site.write("pipelines/p.yaml", "steps: [")
    site.start()
    site.send(*numbered(2))
    site.stop()
    site.remove("p")
    site.pipeline("q", STREAM)
    site.settle()
    assert (site.stored(), site.rejects()) == (numbered(2), [])


def test_a_new_file_beside_a_renamed_one_takes_nothing_over(site, stub):
    taken = taking(stub)
    site.pipeline("p", hook(f"{stub.url}/dead"))
    site.send({"n": 0})
    backlog_of(site, 1)
    site.stop()
    site.remove("p")
    site.pipeline("another", hook(f"{stub.url}/a"))
    site.pipeline("q", hook(f"{stub.url}/dead"))
    assert (backlog_of(site, 1).pipeline, taken) == ("q", {})


def test_the_rejects_of_a_deleted_pipeline_go_where_the_user_says(site):
    site.pipeline("p", row_step("filter", "return 1 / 0"), STREAM, path="/a")
    site.send({"n": 0}, path="/a")
    site.settle()
    site.stop()
    site.remove("p")
    site.pipeline("q", STREAM)
    assert (replay(site), replay(site, choice=Choice({None: Target("q")})), site.stored()) == (
        0,
        1,
        numbered(1),
    )


def test_mended_headers_carry_paused_backlogs_over_in_order(site, stub, monkeypatch):
    def steps(key):
        return [hook(stub.url + it, headers={"Authorization": key}) for it in ("/a", "/b")]

    monkeypatch.setattr(outbox_sender, "_PROBE_SECONDS", 3600)
    taken, accept = taking(stub), stub.respond
    stub.respond = lambda it: accept(it) if it.headers["Authorization"] == "right" else answer(401)
    site.pipeline("p", *steps("wrong"))
    site.send(*numbered(3))
    site.wait_for(lambda: [it.state for it in site.hub.status().destinations] == ["paused"] * 2)
    edit(site, *reversed(steps("right")))
    site.send(*numbered(2, 3))
    site.settle()
    assert taken == {"/a": [0, 1, 2, 3, 4], "/b": [0, 1, 2, 3, 4]}
    site.wait_for(lambda: [it.state for it in site.hub.status().destinations] == ["flowing"] * 2)


def test_an_address_mended_while_the_server_is_stopped_is_the_only_one_tried(site, stub):
    taken = taking(stub)
    site.pipeline("p", hook(f"{stub.url}/dead"))
    site.send(*numbered(3))
    backlog_of(site, 3)
    site.stop()
    tried = len(stub.requests)
    site.pipeline("p", hook(f"{stub.url}/b"))
    site.settle()
    assert (taken, len(stub.requests)) == ({"/b": [0, 1, 2]}, tried + 3)


@pytest.mark.parametrize(("status", "state"), [(503, "retrying"), (401, "paused")])
def test_a_destination_that_was_given_up_is_not_flowing_until_mended(site, stub, status, state):
    taking(stub, status)
    site.pipeline("p", webhook(f"{stub.url}/dead"))
    site.send({"n": 0})
    site.hub.abandon(backlog_of(site, 1).id)
    site.settle()
    assert site.destination().state == state
    site.start()
    assert site.destination().state != "flowing" and str(status) in site.destination().error
    edit(site, webhook(f"{stub.url}/b"))
    site.wait_for(lambda: site.destination().state == "flowing")


def test_a_mended_fan_out_stores_nothing_twice(site):
    check = row_step("filter", "return row['n'] > 0")
    site.pipeline(
        "p", row_step("transformer", "return [{'n': n} for n in row['all']]"), check, STREAM
    )
    site.send({"all": [9201, None, 9203]})
    site.settle()
    edit(site, row_step("transformer", "return [{'n': n} for n in row['all'] if n]"), check, STREAM)
    assert replay(site) == 1
    assert (site.stored(), site.rejects()) == ([{"n": 9201}, {"n": 9203}], [])


def test_a_child_that_a_receiver_refused_is_found_after_a_reordering(site, stub):
    stub.script(answer(400), answer())
    site.pipeline(
        "p", row_step("transformer", "return [{'n': n} for n in (5, 6, 7)]"), hook(stub.url)
    )
    site.send({})
    site.settle()
    edit(site, row_step("transformer", "return [{'n': n} for n in (7, 6, 5)]"), hook(stub.url))
    assert replay(site) == 1
    keys = [it.headers["Idempotency-Key"] for it in stub.requests]
    assert (received(stub), keys[3]) == ([5, 6, 7, 5], keys[0])


def test_a_child_that_cannot_be_recognised_stays_until_its_position_is_trusted(site):
    fan_out = row_step("transformer", "return [{'n': n} for n in (5, 6, 7)]")
    site.pipeline("p", fan_out, row_step("filter", "return 1 / (row['n'] - 6)"), STREAM)
    site.send({})
    site.settle()
    edit(site, row_step("transformer", "return [{'n': n} for n in '567']"), STREAM)
    replay(site)
    assert ([it.errors[0].code for it in site.rejects()], len(site.stored())) == (["replay"], 2)
    replay(site, choice=Choice(by_position=True))
    assert ([it["n"] for it in site.stored()], site.rejects()) == ([5, 7, "6"], [])


def test_a_replay_leaves_newer_state_alone(site):
    site.pipeline("p", row_step("filter", "assert row['t'] < 50\nreturn True"), STATE)
    site.send({"t": 99, "unit": "C"}, {"t": 20})
    site.settle()
    edit(site, STATE)
    assert replay(site) == 1
    assert (site.query("SELECT data FROM state"), site.rejects()) == (
        [('{"t":20,"unit":"C"}',)],
        [],
    )


def test_what_format_1_stored_replays_to_the_right_destination(site, stub, monkeypatch):
    """Its rejects name a destination by its step's number, and by a digest of its parameters."""
    (site.folder.path / ".rowlift").mkdir()
    with closing(sqlite3.connect(site.folder.path / ".rowlift/store.db")) as connection:
        connection.executescript(dump_of("1_two_hooks").read_text(encoding="utf-8"))
    taken = taking(stub)
    monkeypatch.setenv("A_URL", f"{stub.url}/a")
    monkeypatch.setenv("B_URL", f"{stub.url}/dead")
    site.pipeline("p", hook("$A_URL"), hook("$B_URL"))
    backlog_of(site, 1)
    edit(site, PASS, hook("$A_URL"), hook(f"{stub.url}/b"))
    assert replay(site) == 1
    assert (taken, site.rejects()) == ({"/b": [1, 0]}, [])


@contextmanager
def subscribed(broker, topic):
    """Gives the topic, the number and the retain flag of each message, as they come."""
    mqtt = pytest.importorskip("paho.mqtt.client")
    client, ready, got = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), threading.Event(), []
    client.on_subscribe = lambda *_: ready.set()
    client.on_message = lambda _, __, it: got.append(
        (it.topic.rpartition("/")[2], json.loads(it.payload)["n"], it.retain)
    )
    client.connect(broker.host, broker.port)
    client.subscribe(topic, 1)
    client.loop_start()
    try:
        assert ready.wait(60)
        yield got
    finally:
        client.disconnect()
        client.loop_stop()


def publishing(port, topic, **more):
    parameters = {"broker": f"127.0.0.1:{port}", "topic": topic, **more}
    return {"destination": {"type": "mqtt", "parameters": parameters}}


def test_a_mended_broker_gets_its_backlog_and_its_rejects_and_the_other_nothing(
    site, mosquitto, proxy_to
):
    proxy, root = proxy_to(mosquitto), uuid.uuid4().hex
    proxy.shut()
    first = publishing(mosquitto.port, f"{root}/a")
    with subscribed(mosquitto, f"{root}/#") as got:
        site.pipeline("p", first, publishing(proxy.port, f"{root}/b"))
        site.send(*numbered(2))
        site.hub.abandon(backlog_of(site, 2).id)
        site.wait_for(lambda: len(site.rejects()) == 2)
        site.send(*numbered(3, 2))
        backlog_of(site, 3)
        edit(site, PASS, publishing(mosquitto.port, f"{root}/b") | {"name": "mended"}, first)
        assert replay(site) == 2
        site.send({"n": 5})
        site.wait_for(lambda: sum(n == 5 for _, n, _ in got) == 2)
    by_topic = {name: [n for topic, n, _ in got if topic == name] for name in "ab"}
    assert by_topic == {"a": [0, 1, 2, 3, 4, 5], "b": [2, 3, 4, 0, 1, 5]}


def test_a_replay_does_not_replace_a_newer_retained_message(site, mosquitto):
    topic = f"{uuid.uuid4().hex}/t"
    retaining = publishing(mosquitto.port, topic, retain=True)
    site.pipeline("p", row_step("filter", "assert row['n'] < 50\nreturn True"), retaining)
    with subscribed(mosquitto, topic) as got:
        site.send({"n": 99}, {"n": 20})
        site.settle()
        edit(site, retaining)
        assert replay(site) == 1
        site.wait_for(lambda: [n for _, n, _ in got] == [20, 99])
    with subscribed(mosquitto, topic) as later:
        assert site.wait_for(lambda: later) == [("t", 20, True)]
