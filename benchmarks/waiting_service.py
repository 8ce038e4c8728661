"""An HTTP service on loopback that answers after 50 ms, and one request in 50 with a 429.

It prints its port. `GET /seen` gives what it has seen since that was last asked for.
"""

import asyncio
import json
import time

import uvloop

LATENCY = 0.05
arrivals = []
flying = most_flying = 0


class Service(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.pending = transport, b""

    def data_received(self, data):
        global flying, most_flying
        *requests, self.pending = (self.pending + data).split(b"\r\n\r\n")
        for request in requests:
            path = request.split(b" ", 2)[1][1:]
            if path == b"seen":
                self.reply(200, json.dumps({"arrivals": arrivals, "most": most_flying}).encode())
                arrivals.clear()
                most_flying = 0
                continue
            arrivals.append(time.monotonic())
            flying += 1
            most_flying = max(most_flying, flying)
            status = 200 if len(arrivals) % 50 else 429
            asyncio.get_running_loop().call_later(LATENCY, self.answer, status, path)

    def answer(self, status, path):
        global flying
        flying -= 1
        self.reply(status, b'{"score":%d}' % (int(path) * 7 % 100))

    def reply(self, status, body):
        head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        self.transport.write(head % (status, len(body)) + body)


async def serve():
    server = await asyncio.get_running_loop().create_server(Service, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
