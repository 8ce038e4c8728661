"""The shapes of data, and the functions that every tool runs on them. Peers import this."""

from benchmarks.workloads import ORDERS, Step, Workload

COLUMNS = 300
ROWS_IN_A_FILE = 300


def tidy(value, row):
    return value.strip().title()


def tidy_if_given(value, row):
    return None if value is None else value.strip().title()


def lower_if_given(value, row):
    return value.lower() if value else value


def discount_if_given(value, row):
    if value is None or row["qty"] is None:
        return value
    return value * 0.9 if row["qty"] >= 10 else value


def censor(value, row):
    return value.replace("steel", "*****").strip()


def teaser(value, row):
    body = row["body"]
    return body if len(body) <= 80 else body[:77] + "..."


def first_line(value, row):
    return value.split("\n")[0].strip()


def total(value, row):
    return round(sum(line["qty"] * line["price"] for line in row["lines"]), 2)


def trim(value, row):
    return value.strip()


def shout(value, row):
    return value.upper()


def whisper(value, row):
    return value.lower()


def hyphenate(value, row):
    return value.replace(" ", "-")


def add_one(value, row):
    return value + 1


def without_query(value, row):
    return value.split("?")[0]


def fahrenheit(value, row):
    return round(value * 1.8 + 32, 1)


def event_as_row(row):
    items = row.get("items", [])
    return {
        "id": row["id"],
        "type": row["type"],
        "user": row["user"]["id"],
        "email": row["user"]["email"].lower(),
        "country": row["context"].get("geo", {}).get("country"),
        "page": row["context"]["page"]["url"].split("?")[0],
        "items": len(items),
        "total": round(sum((it["qty"] * it["price"] for it in items), 0.0), 2),
    }


def _step(field, function, *more):
    return Step(field, f"{__name__}:{function.__name__}", *more)


def _hundred_steps():
    edits = (trim, shout, hyphenate, whisper)
    for number in range(25):
        for offset, field in enumerate(("name", "email", "greeting")):
            yield _step(field, edits[(number + offset) % len(edits)])
        yield _step("qty", add_one, "int")


def _like_orders(data, rows, format="csv", **changes):
    return ORDERS._replace(data=data, rows=rows, format=format, **{"floor": 1} | changes)


_IF_GIVEN = (
    _step("name", tidy_if_given),
    _step("email", lower_if_given),
    _step("price", discount_if_given, "double", ("qty",)),
)
_NUMBERS = (("id", "long"), ("qty", "int"), ("price", "double"))
_SPARSE = {"steps": _IF_GIVEN, "types": _NUMBERS, "at_least": None, "unless": None}

_MASK = "benchmarks.functions:mask_email"

CASES = {
    "csv": _like_orders("orders", 2_000_000, floor=2.5),
    "csv-parquet": _like_orders("orders", 2_000_000, floor=2.5, to="parquet"),
    "jsonl": _like_orders("orders", 1_200_000, "jsonl", floor=2),
    "jsonl-gzip": _like_orders("orders", 1_200_000, "jsonl.gz", floor=2, to="jsonl"),
    "events": Workload(
        "events",
        400_000,
        "jsonl",
        (Step("user.email", _MASK), _step("context.page.url", without_query)),
        floor=3,
    ),
    "events-table": Workload(
        "events", 400_000, "jsonl", (), 2, to="parquet", transformer=f"{__name__}:event_as_row"
    ),
    "messages": Workload(
        "messages",
        2_000_000,
        "jsonl",
        (_step("device", shout), _step("reading.temp", fahrenheit, "double")),
        floor=2,
    ),
    "columns": Workload(
        "columns",
        120_000,
        "csv",
        tuple(_step(f"c{number}", tidy) for number in range(0, COLUMNS, 10)),
        floor=1.5,
        types=tuple((f"c{number}", "long") for number in range(1, COLUMNS, 10)),
    ),
    "files": _like_orders("files", 4000 * ROWS_IN_A_FILE, floor=1.8),
    "rejects": _like_orders("invalid", 2_000_000, floor=2),
    "long-text": Workload(
        "articles",
        25_000,
        "csv",
        (_step("body", censor), _step("teaser", teaser, "string", ("body",))),
        floor=1,
    ),
    "newlines": Workload(
        "letters", 800_000, "csv", (_step("name", tidy), _step("address", first_line)), floor=1
    ),
    "non-ascii": _like_orders("foreign", 600_000),
    "escapes": _like_orders("escaped", 400_000, "jsonl"),
    "nulls": _like_orders("sparse", 1_000_000, **_SPARSE),
    "uneven": _like_orders("uneven", 600_000, "jsonl", steps=_IF_GIVEN[:2], types=())._replace(
        at_least=None, unless=None
    ),
    "raising": _like_orders("raising", 600_000),
    "deep": Workload(
        "deep",
        200_000,
        "jsonl",
        (
            _step("customer.name", tidy),
            Step("customer.contact.home.email", _MASK),
            _step("total", total, "double", ("lines",)),
        ),
        floor=1,
    ),
    "steps": _like_orders("orders", 100_000, steps=tuple(_hundred_steps())),
}
MAIN = (
    ("csv", "csv-parquet"),
    ("jsonl", "jsonl-gzip"),
    ("events",),
    ("events-table",),
    ("messages",),
    ("columns",),
    ("files",),
    ("rejects",),
)
"""The eight shapes of the first table. Each has the same weight in the mean."""
KEEP_REJECTS = {"rejects", "raising"}
"""Here the peers too write each bad record, with a reason."""
