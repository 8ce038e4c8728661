import asyncio
import uuid

import pytest

from rowlift.io.store import idempotency
from rowlift.io.store.database import StoreError
from rowlift.model.errors import RunError
from rowlift.server.hub import Hub
from rowlift.server.hub.errors import Backlogged, Conflict
from rowlift.server.hub.settings import Settings
from tests.io.net.stub import answer
from tests.server.hub.support import STREAM, message, numbered, webhook
from tests.support import row_step

BROKEN = {"transformer": {"type": "no-such-thing"}}


def test_every_matching_pipeline_gets_each_message_once_and_in_order(site):
    site.pipeline("all", STREAM)
    site.pipeline("some", row_step("transformer", "return {'copy': row['n']}"), STREAM, path="/a/*")
    ids = site.send(*numbered(3000), path="/a/b") + site.send({"n": 3000}, path="/b")
    site.settle()

    assert len({uuid.UUID(it) for it in ids}) == 3001
    assert [it["n"] for it in site.stored() if "n" in it] == list(range(3001))
    assert [it["copy"] for it in site.stored() if "copy" in it] == list(range(3000))
    assert site.hub.status().accepted == site.status("all").processed == 3001
    assert site.destination("store").delivered == 3001


def test_a_message_is_on_disk_when_accept_returns_and_a_group_shares_one_commit(site):
    site.pipeline("p", BROKEN, STREAM)
    site.send(*numbered(100))
    assert site.query("SELECT pipeline, count FROM inbox") == [("p", 100)]


def test_a_repeated_key_is_stored_once_also_after_a_restart(site):
    site.pipeline("p", STREAM)
    first, again, other, elsewhere, stranger = site.offer(
        [
            message({"n": 1}),
            message({"n": 1}),
            message({"n": 2}),
            message({"n": 1}, path="/b"),
            message({"n": 1}, device="d2"),
        ],
        "key",
    )
    assert first == again != stranger
    assert type(other) is type(elsewhere) is Conflict
    site.start()
    assert site.offer([message({"n": 1})], "key") == [first]
    site.settle()
    assert site.stored("d1") == site.stored("d2") == [{"n": 1}]


def test_each_key_of_a_group_finds_its_own_first_message(site):
    site.pipeline("p", STREAM)

    async def offer(hub, numbers):
        keyed = ((message({"n": it}), f"key {it}" if it % 3 else None) for it in numbers)
        return await asyncio.gather(*(hub.accept(*it) for it in keyed))

    first = asyncio.run(offer(site.hub, range(30)))
    second = asyncio.run(offer(site.hub, range(40)))
    assert [at for at, it in enumerate(first) if it != second[at]] == list(range(0, 30, 3))
    site.settle()
    assert [it["n"] for it in site.stored()] == [*range(30), *range(0, 30, 3), *range(30, 40)]


@pytest.mark.parametrize("reload_seconds", [0.05, 3600])
def test_a_key_is_free_after_a_day_whether_or_not_it_was_swept(site, reload_seconds):
    site.start(reload_seconds=reload_seconds)
    (first,) = site.offer([message({"n": 1})], "key")
    with site.hub.database.write() as connection:
        connection.execute("UPDATE idempotency SET time = time - ?", (idempotency.LIFETIME_NS,))
    if reload_seconds < 1:
        site.wait_for(lambda: not site.query("SELECT 1 FROM idempotency"))
    (second,) = site.offer([message({"n": 2})], "key")
    assert isinstance(second, str)
    assert second != first


@pytest.mark.parametrize("limit", [{"backlog": 5}, {"backlog_bytes": 5 * len('{"n": 0}')}])
def test_only_a_message_that_would_join_a_full_inbox_is_refused(site, limit):
    site.pipeline("stuck", BROKEN, STREAM, path="/stuck")
    site.pipeline("free", STREAM, path="/free")
    site.start(**limit)
    (first,) = site.offer([message({"n": 0}, "/stuck")], "first")
    answers = site.offer([message(it, "/stuck") for it in numbered(6, 1)] + [message({}, "/free")])

    assert [type(it) for it in answers] == [str] * 4 + [Backlogged] * 2 + [str]
    assert site.offer([message({"n": 0}, "/stuck")], "first") == [first]
    assert type(site.offer([message({"n": 5}, "/stuck")], "refused")[0]) is Backlogged

    site.pipeline("stuck", STREAM, path="/stuck")
    site.settle()
    site.offer([message({"n": 5}, "/stuck")], "refused")
    site.settle()
    assert [it for it in site.stored() if it] == numbered(6)


def test_a_full_outbox_refuses_its_messages_and_the_batches_that_would_reach_it(site, stub):
    stub.script(answer(503))
    site.pipeline(
        "hook", webhook(stub.url), filter={"path": "/a", "content_type": "application/json"}
    )
    split = {"transformer": {"type": "cbor-to-json"}, "destination": {"type": "batch"}}
    site.pipeline("split", split, filter={"content_type": "application/cbor"})
    site.start(backlog=3)
    site.send(*numbered(3), path="/a")
    site.wait_for(lambda: site.destination().backlog == 3)

    array = {"payload": b"\x81\xa0", "content_type": "application/cbor"}
    answers = site.offer(
        [message({}, "/a"), message(path="/a", **array), message(path="/b", **array)]
    )
    assert [type(it) for it in answers] == [Backlogged, Backlogged, str]
    stub.script(answer())
    site.settle()
    site.send({"n": 3}, path="/a")


def test_a_backlog_too_large_for_memory_comes_back_from_the_disk_in_order(site):
    site.pipeline("p", BROKEN, STREAM)
    for start in range(0, 200, 20):
        site.send(*[it | {"pad": "x" * 100_000} for it in numbered(20, start)])
    site.pipeline("p", row_step("transformer", "return {'n': row['n']}"), STREAM)
    site.send(*numbered(50, 200))
    site.settle()
    assert site.stored() == numbered(250)


def test_text_that_is_no_unicode_does_not_fail_its_group(site):
    site.pipeline("p", STREAM)
    answers = site.offer([message({"n": 0}, "/\ud800", "\udfff"), message({"n": 1})])
    site.settle()
    assert [type(it) for it in answers] == [str, str]
    assert site.stored() == numbered(2)


def test_a_caller_that_gives_up_does_not_disturb_the_others(site):
    site.pipeline("p", STREAM)

    async def callers(hub):
        tasks = [asyncio.ensure_future(hub.accept(message(it))) for it in numbered(3)]
        await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks[1:])

    assert len(asyncio.run(callers(site.hub))) == 2


def test_one_server_to_a_folder(site):
    site.start()
    with pytest.raises(RunError, match="another server is using this folder"):
        Hub(Settings(str(site.folder.path))).start()
    site.send({})
    site.start()


def test_a_stop_finishes_what_is_flowing_and_then_accepts_nothing(site, stub):
    site.pipeline("p", STREAM, webhook(stub.url))
    hub = site.hub
    site.send(*numbered(20))
    site.stop()
    assert len(stub.requests) == 20
    with pytest.raises(StoreError, match="stopping"):
        asyncio.run(hub.accept(message({})))


def test_a_full_store_refuses_messages_and_recovers(site):
    def limit(pages):
        with site.hub.database.write() as connection:
            connection.execute(f"PRAGMA max_page_count = {pages}")

    site.pipeline("p", STREAM)
    site.send({"n": 0})
    limit(1)
    (error,) = site.offer([message({"pad": "x" * 100_000})], "key")
    assert error.full
    limit(1_000_000)
    site.wait_for(lambda: site.hub.status().healthy)
    site.offer([message({"n": 1})], "key")
    site.settle()
    assert site.stored() == numbered(2)
