"""Awkward inputs, and the functions that every tool runs on them. Peers import this."""

from benchmarks.workloads import ORDERS, Step, Workload

COLUMNS = 500
FILES = 10_000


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


def _step(field, function, *more):
    return Step(field, f"{__name__}:{function.__name__}", *more)


def _hundred_steps():
    edits = (trim, shout, hyphenate, whisper)
    for number in range(25):
        for offset, field in enumerate(("name", "email", "greeting")):
            yield _step(field, edits[(number + offset) % len(edits)])
        yield _step("qty", add_one, "int")


def _like_orders(data, rows, format="csv", **changes):
    return ORDERS._replace(data=data, rows=rows, format=format, floor=1, **changes)


_IF_GIVEN = (
    _step("name", tidy_if_given),
    _step("email", lower_if_given),
    _step("price", discount_if_given, "double", ("qty",)),
)
_NUMBERS = (("id", "long"), ("qty", "int"), ("price", "double"))
_SPARSE = {"steps": _IF_GIVEN, "types": _NUMBERS, "at_least": None, "unless": None}

CASES = {
    "columns": Workload(
        "columns",
        20_000,
        "csv",
        tuple(_step(f"c{number}", tidy) for number in range(0, COLUMNS, 10)),
        floor=1,
        types=tuple((f"c{number}", "long") for number in range(1, COLUMNS, 10)),
    ),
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
    "invalid": _like_orders("invalid", 600_000),
    "raising": _like_orders("raising", 600_000),
    "deep": Workload(
        "deep",
        200_000,
        "jsonl",
        (
            _step("customer.name", tidy),
            Step("customer.contact.home.email", "benchmarks.functions:mask_email"),
            _step("total", total, "double", ("lines",)),
        ),
        floor=1,
    ),
    "files": _like_orders("files", 20 * FILES),
    "steps": _like_orders("orders", 100_000, steps=tuple(_hundred_steps())),
}
KEEP_REJECTS = {"invalid", "raising"}
"""Here the peers too write each bad record, with a reason."""
