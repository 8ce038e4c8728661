"""Starts `rowlift serve` on this folder, and plays weather stations that report to it."""

import argparse
import itertools
import json
import math
import os
import random
import signal
import struct
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError

HERE = Path(__file__).resolve().parent
JSON, CBOR = "application/json", "application/cbor"
FAULTY_EVERY = 20
"""Rounds between readings that are out of range, so that there are rejects to look at."""

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def cbor(value):
    """As much of CBOR as these messages need."""

    def head(kind, number):
        return struct.pack(">BI", kind << 5 | 26, number)

    match value:
        case float():
            return struct.pack(">Bd", 0xFB, value)
        case int():
            return head(0, value)
        case str():
            return head(3, len(value.encode())) + value.encode()
        case list():
            return head(4, len(value)) + b"".join(map(cbor, value))
    return head(5, len(value)) + b"".join(cbor(key) + cbor(it) for key, it in value.items())


def call(method, url, key, value=None, content_type=JSON):
    body = cbor(value) if content_type == CBOR else json.dumps(value).encode()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": content_type}
    request = urllib.request.Request(url, None if value is None else body, headers, method=method)
    while True:
        try:
            with direct.open(request, timeout=60) as answer:
                return json.loads(answer.read() or "null")
        except HTTPError as error:
            if "Retry-After" not in error.headers:
                raise
            time.sleep(int(error.headers["Retry-After"]))


class Station:
    def __init__(self, url, token, name):
        self.url, self.chance = url, random.Random(name)
        self.climate = self.chance.uniform(5, 25)
        # A key cannot be read back, so the one from an earlier run is replaced.
        with suppress(HTTPError):
            call("DELETE", f"{url}/api/devices/{name}", token)
        self.key = call("POST", f"{url}/api/devices", token, {"id": name})["key"]
        self.send("/logs", {"level": "info", "module": "main", "msg": "started"}, CBOR)

    def send(self, path, value, content_type=JSON):
        call("POST", f"{self.url}/.s{path}", self.key, value, content_type)

    def reading(self, seconds_ago=0):
        moment = int(time.time()) - seconds_ago
        celsius = self.climate + 4 * math.sin(moment / 60) + self.chance.gauss(0, 0.2)
        return {"ts": moment, "celsius": round(celsius, 1), "humidity": self.chance.randint(40, 70)}

    def report(self, turn):
        if turn % 2:
            self.send("/readings", self.reading())
        else:
            self.send("/readings", [self.reading(1), self.reading()], CBOR)
            self.send("/status", {"battery": 100 - turn // 10 % 100})
        if turn % FAULTY_EVERY == 2:
            self.send("/readings", self.reading() | {"celsius": 850.0})
            self.send("/logs", {"level": "warn", "module": "sensor", "msg": "bus error"}, CBOR)


@contextmanager
def serving(options):
    command = [sys.executable, "-m", "rowlift", "serve", HERE, *options]
    # In a session of its own, so that Ctrl-C reaches it once, from here.
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    try:
        where, token_place = server.stdout.readline(), server.stdout.readline()
        if not where:
            sys.exit(server.wait())
        print(where + token_place, end="", flush=True)
        yield where.split()[-1]
    finally:
        server.terminate()
        server.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the server.")
    parser.add_argument("--stations", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="between rounds of reports")
    parser.add_argument("--rounds", type=int, help="then only serve; by default there is no end")
    settings, options = parser.parse_known_args()
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(options) as url:
        token = os.getenv("ROWLIFT_TOKEN") or (HERE / ".rowlift/token").read_text().strip()
        stations = [Station(url, token, f"station-{n + 1}") for n in range(settings.stations)]
        print(
            f"{len(stations)} stations are reporting; open {url}, or stop with Ctrl-C", flush=True
        )
        for turn in itertools.islice(itertools.count(1), settings.rounds):
            for station in stations:
                station.report(turn)
            time.sleep(settings.seconds)
        signal.pause()


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"the server did not take a request: {error}")
