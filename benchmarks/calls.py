"""Functions that call a library or read nested values, beside Polars `map_elements`.

Each runs on a frame in memory with one worker, and is timed by the processor time of all processes.
"""

import base64
import hashlib
import ipaddress
import json
import logging
import random
import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import partial
from types import FunctionType
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import psutil

import rowlift
from benchmarks.functions import campaign, pseudonym

ROWS = 1_000_000
BERLIN = ZoneInfo("Europe/Berlin")
log = logging.getLogger(__name__)


def sha256(value, row):
    return hashlib.sha256(value.strip().lower().encode()).hexdigest()[:16]


def bucket(value, row):
    return int(hashlib.md5(value.encode()).hexdigest(), 16) % 100


def stable_id(value, row):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, value))


def to_base64(value, row):
    return base64.b64encode(value.encode()).decode()


def from_base64(value, row):
    return base64.b64decode(value).decode()


def json_field(value, row):
    return json.loads(value).get("device", {}).get("os", "unknown").upper()


def to_json(value, row):
    return json.dumps({"email": value.lower(), "domain": value.split("@")[1]})


def quoted(value, row):
    return "https://example.com/?u=" + quote(value.strip().lower())


def is_private(value, row):
    return ipaddress.ip_address(value.strip()).is_private


def local_time(value, row):
    return datetime.fromisoformat(value).astimezone(BERLIN).strftime("%Y-%m-%d %H:%M")


def local_moment(value, row):
    return datetime.fromisoformat(value).astimezone(BERLIN).isoformat()


def filled(value, row):
    return 0.0 if pd.isna(value) else round(value * 1.19, 2)


def logged(value, row):
    if value > 995:
        log.info("an unusual price: %s", value)
    return round(value * 1.19, 2)


def nested_path(value, row):
    return value["address"]["city"].upper() if value["age"] >= 18 else None


def get_chain(value, row):
    return (value.get("address") or {}).get("zip", "none")


def order_total(value, row):
    return sum(item["qty"] * item["cents"] for item in value if item["qty"] > 1)


def _email(draw):
    return f"User.{draw.getrandbits(40):x}@Example{draw.randrange(50)}.com"


def _url(draw):
    query = f"id={draw.getrandbits(30)}&utm_source={draw.choice(['mail', 'ads', 'a%20b'])}"
    return f"https://shop{draw.randrange(50)}.example.com/p/{draw.getrandbits(30)}?{query}"


def _event(draw):
    device = {"os": draw.choice(["ios", "android"]), "build": draw.getrandbits(20)}
    return json.dumps({"id": draw.getrandbits(40), "device": device, "tags": ["a", "b"]})


def _moment(draw):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    return (start + timedelta(seconds=draw.randrange(10**8))).isoformat()


def _price(draw):
    return round(draw.uniform(0, 1000), 2)


def _user(draw):
    address = {"city": f"Town {draw.getrandbits(20)}", "zip": str(draw.randrange(10**5))}
    return {"name": _email(draw), "age": draw.randrange(90), "address": address}


def _items(draw):
    return [
        {
            "sku": f"s{draw.getrandbits(20)}",
            "qty": draw.randint(1, 5),
            "cents": draw.randrange(9999),
        }
        for _ in range(draw.randrange(6))
    ]


CASES = {
    sha256: _email,
    bucket: _email,
    pseudonym: _email,
    stable_id: _url,
    to_base64: _email,
    from_base64: lambda draw: to_base64(_email(draw), {}),
    json_field: _event,
    to_json: _email,
    campaign: _url,
    quoted: _email,
    is_private: lambda draw: str(ipaddress.ip_address(draw.getrandbits(32))),
    local_time: _moment,
    local_moment: _moment,
    filled: lambda draw: _price(draw) if draw.random() < 0.9 else float("nan"),
    logged: _price,
    nested_path: _user,
    get_chain: _user,
    order_total: _items,
}


def _processor_seconds():
    workers = [it.cpu_times() for it in psutil.Process().children(recursive=True)]
    return time.process_time() + sum(it.user + it.system for it in workers)


def _least(work, repeat):
    taken = []
    for _ in range(repeat):
        started = _processor_seconds()
        work()
        taken.append(_processor_seconds() - started)
    return min(taken)


def _with_polars(function, frame, dtype):
    call = FunctionType(function.__code__, function.__globals__, argdefs=(None,))
    if isinstance(frame["value"].dtype, pl.List):
        # Polars gives a list as a series, which is slower to loop over than a list in a struct.
        return frame.to_struct().map_elements(lambda row: function(row["value"], row), dtype)
    return frame["value"].map_elements(call, dtype)


def pipeline_of(function, frame):
    returns = type(next(filter(None, (function(it, {}) for it in frame["value"][:99].to_list()))))
    return rowlift.Pipeline("calls").field("value", function, returns=returns)


def measure(function, height, seed, repeat):
    """Seconds for rowlift, for rowlift with lifting off, and for `map_elements`."""
    draw = random.Random(seed)
    frame = pl.DataFrame({"value": [CASES[function](draw) for _ in range(height)]})
    ours = partial(pipeline_of(function, frame).apply, frame, workers=1)
    result = ours().data["value"]
    peer = partial(_with_polars, function, frame, result.dtype)
    if not result.to_list() == peer().to_list() == ours(lift=False).data["value"].to_list():
        raise SystemExit(f"the results of {function.__name__} disagree")
    return [_least(it, repeat) for it in (ours, partial(ours, lift=False), peer)]


def run(settings):
    height = max(5000, round(ROWS * settings.scale))
    print(f"\ncalls: {height:,} rows in memory, by processor time; the results agree")
    print(f"  {'':<14}{'ns a row':>10}{'unlifted':>10}{'map_elements':>14}")
    for function in CASES:
        ours, unlifted, peer = measure(function, height, settings.seed, settings.repeat)
        ratios = f"{unlifted / ours:9.2f}x{peer / ours:13.2f}x"
        print(f"  {function.__name__:<14}{ours / height * 1e9:10,.0f}{ratios}", flush=True)
