"""Functions that wait, under the server."""

from tests.server.hub.support import STREAM, numbered


def waiting(code, **keys):
    return {"name": "ask", "transformer": {"code": f"import asyncio, os\n{code}", **keys}}


def test_a_backlog_reaches_the_concurrency_and_keeps_its_order(site):
    code = """
flying = []
async def transform(row):
    flying.append(1)
    await asyncio.sleep(0.01)
    row["flying"] = len(flying)
    flying.pop()
    return row
"""
    site.pipeline("p", waiting(code, concurrency=40), STREAM)
    site.send(*numbered(100))
    site.settle()
    assert [it["n"] for it in site.stored()] == list(range(100))
    assert max(it["flying"] for it in site.stored()) == 40


def test_messages_wait_while_the_service_is_down_and_only_a_bad_one_is_rejected(site):
    down = site.folder.write("down", "")
    code = f"""
def transform(row):
    # The service comes back just after the first message has used up its retries once more.
    if os.path.exists(late := {str(down)!r} + ".late") and os.path.getsize(late) and not row["n"]:
        os.truncate(late, os.path.getsize(late) - 1)
        if not os.path.getsize(late):
            os.remove({str(down)!r})
        raise ConnectionError("refused")
    if row["n"] == 1 or os.path.exists({str(down)!r}):
        raise ConnectionError("refused")
    return row
"""
    site.pipeline("p", waiting(code, retries=1, cache=["n"]), STREAM)
    site.send(*numbered(3))
    site.wait_for(lambda: "every call of step" in str(site.status("p")))
    assert (site.rejects(), site.status("p").backlog) == ([], 3)
    site.folder.write("two", "..").rename(f"{down}.late")
    site.settle()
    assert (site.stored(), len(site.rejects())) == ([{"n": 0}, {"n": 2}], 1)
    assert (site.folder.path / ".rowlift" / "cache.db").exists()
