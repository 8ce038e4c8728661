"""Two clients of the local service, and the scripts that one would write without rowlift."""

import asyncio
import json
import os
import sys

from rowlift import Retry

PORT = int(os.environ.get("SERVICE_PORT", 0))
session = None
connections = []


async def with_aiohttp(value, row):
    global session
    if session is None:
        import aiohttp

        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    async with session.get(f"http://127.0.0.1:{PORT}/{row['id']}") as reply:
        body = await reply.json()
        if reply.status == 429:
            raise Retry
        return body["score"]


async def with_streams(value, row):
    """The cheapest client, which leaves the time to whatever schedules the calls."""
    pair = connections.pop() if connections else await asyncio.open_connection("127.0.0.1", PORT)
    pair[1].write(b"GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % row["id"])
    head, _, body = (await pair[0].readuntil(b"}")).partition(b"\r\n\r\n")
    connections.append(pair)
    if head.startswith(b"HTTP/1.1 429"):
        raise Retry
    return json.loads(body)["score"]


async def enrich(rows, function, concurrency):
    async def work(pending):
        for row in pending:
            for failures in range(6):
                try:
                    row["score"] = await function(None, row)
                    break
                except Retry:
                    await asyncio.sleep(0.025 * 2**failures)

    pending = iter(rows)
    await asyncio.gather(*(work(pending) for _ in range(concurrency)))
    if session:
        await session.close()


def embed(rows, folder, batch):
    sys.path.append(folder)
    import model

    for start in range(0, len(rows), batch):
        some = rows[start : start + batch]
        for row, vector in zip(some, model.embed(None, some).tolist(), strict=True):
            row["vector"] = vector


if __name__ == "__main__":
    import orjson

    source, output, job, count = sys.argv[1:]
    with open(source, "rb") as file:
        rows = list(map(orjson.loads, file))
    if job == "embed":
        embed(rows, os.path.dirname(source), int(count))
    else:
        asyncio.run(enrich(rows, globals()[job], int(count)))
    with open(output, "wb") as file:
        file.writelines(orjson.dumps(row) + b"\n" for row in rows)
