"""Open windows are saved with the batch that changed them, and close as devices pass them."""

import json
import random

import pytest

from tests.io.connectors.test_kafka import cluster, member, place, topic  # noqa: F401
from tests.server.hub.support import STREAM, message, webhook
from tests.server.hub.test_sharing import FATAL
from tests.steps.windows import plain
from tests.support import row_step

HOUR = 3600
START = 400_000 * HOUR


def hourly(by="site", fields=None, **window):
    window = {"time": "t", "size": "1h"} | window
    aggregate = {"by": by, "window": window, "fields": fields or {"n": "count"}}
    return {"name": "hourly", "aggregate": aggregate}


def send(site, device, *minutes, **more):
    site.send(*({"site": "s", "t": START + it * 60} | more for it in minutes), device=device)
    site.settle()


def counts(site, device=None):
    return [it["n"] for it in site.stored(device)]


@pytest.mark.parametrize("shape", [plain.SHAPES[2], plain.SHAPES[5]])
def test_equals_plain_python_across_a_restart(site, shape):
    """An hour stands for each second, so that no device goes idle."""
    draw, shape = random.Random(1), {key: it * HOUR for key, it in shape.items()}
    rows = plain.readings(draw, 200)
    for row in rows:
        row |= {"device": draw.choice("ab"), "t": START + (row["t"] - plain.EPOCH) * HOUR}
    site.pipeline("p", plain.step(shape), STREAM)
    for some in rows[:90], rows[90:]:
        site.start()
        site.offer([message(it, device=it["device"]) for it in some])
        site.settle()
    windows, late, still_open = plain.endless(rows, shape)
    assert site.stored() == windows
    assert site.status("p").open_windows == still_open
    assert [it.errors[0].code for it in site.rejects()] == ["late"] * len(late)


def test_a_window_waits_for_its_slowest_device(site):
    site.pipeline("p", hourly(wait="10m"), STREAM)
    send(site, "slow", 1)
    send(site, "quick", 2, 200)
    send(site, "slow", 3, 69)
    assert counts(site) == []
    send(site, "slow", 70)
    assert counts(site) == [3]


def test_a_time_far_ahead_is_late_and_moves_nothing(site):
    site.pipeline("p", hourly(), STREAM)
    send(site, "a", 1, 10**8, 2, 60)
    assert counts(site) == [2]
    assert "ahead of the clock" in site.rejects()[0].errors[0].message


def test_a_silent_device_goes_idle_even_after_a_restart(site):
    site.pipeline("p", hourly("message.device", size="2s"), STREAM)
    send(site, "a", 0, 0)
    site.start()
    site.wait_for(lambda: counts(site, "a") == [2])
    site.wait_for(lambda: site.status("p").open_windows == 0)
    send(site, "a", 0)
    assert [it.errors[0].code for it in site.rejects()] == ["late"]


def test_a_windows_message_has_its_device_and_its_end(site, stub):
    site.pipeline("p", hourly("message.device"), webhook(stub.url))
    send(site, "a", 1, 60)
    (request,) = stub.requests
    assert (request.headers["Ce-Source"], json.loads(request.body)["device"]) == ("a", "a")
    assert request.headers["Ce-Time"].startswith("2015-08-19T17:00:00")


def test_an_edit_keeps_the_windows_and_their_unchanged_aggregates(site):
    site.pipeline("p", hourly(), STREAM)
    send(site, "a", 1, 2, v=5)
    edited = hourly(fields={"sum": {"sum": "v"}, "n": "count"})
    site.reloaded("p", lambda: site.pipeline("p", edited, STREAM))
    send(site, "a", 3, 60, v=5)
    assert [(it["n"], it["sum"]) for it in site.stored()] == [(3, 5)]


def test_a_batch_that_fails_leaves_nothing_in_a_window(site):
    site.pipeline("p", FATAL, hourly(), STREAM)
    site.send(*({"site": "s", "t": START} | it for it in ({}, {}, {"fatal": 1}, {})))
    send(site, "d1", 60)
    assert counts(site) == [3]


def test_replays_start_where_they_had_failed(site):
    def declare(divisor):
        before, after = (row_step("filter", f"return 1 / ({divisor} or {it})") for it in tests)
        site.pipeline("p", before, hourly(), after, STREAM)

    tests = "row['t'] % 7200 != 3660", "row['n'] != 2"
    declare(0)
    send(site, "a", 1, 2, 61, 62)
    assert (counts(site), len(site.rejects())) == ([], 2)
    site.reloaded("p", lambda: declare(1))
    assert site.hub.replay() == 2
    site.settle()
    send(site, "a", 120)
    assert (counts(site), site.rejects()) == ([2, 2], [])


def test_from_kafka_a_backlog_closes_nothing_early_and_silence_closes_the_rest(site, member, topic):  # noqa: F811
    rows = [json.dumps({"site": "s", "t": START + n / 100}) for n in range(300)]
    topic.write({"partition": part, "value": it} for part in range(4) for it in rows)
    source, limits = {"type": "kafka", "parameters": member}, {"chunk_bytes": 2000}
    site.pipeline("p", hourly(size="1s"), STREAM, input=source, limits=limits)
    site.wait_for(lambda: len(counts(site)) == 3)
    assert (counts(site), site.rejects()) == ([400] * 3, [])
