"""What each tool is asked to do. Peers import this, so it imports nothing heavy."""

from importlib import import_module
from typing import NamedTuple


class Step(NamedTuple):
    field: str
    function: str
    """As `module:name`."""
    gives: str = "string"
    reads: tuple[str, ...] = ()
    """The other fields that it needs. Peers are told, so that they need not build whole rows."""

    def load(self):
        module, name = self.function.split(":")
        return getattr(import_module(module), name)


class Workload(NamedTuple):
    data: str
    """A generator in inputs.py."""
    rows: int
    format: str
    steps: tuple[Step, ...]
    floor: float
    """The speed to reach, as a multiple of the fastest peer's."""
    rival: str = ""
    """If set, only the peers whose names hold this count for the floor."""
    types: tuple[tuple[str, str], ...] = ()
    at_least: tuple[str, int] | None = None
    """A field and its minimum. rowlift keeps the failing records; peers only drop them."""
    unless: tuple[str, str] | None = None
    """A field and the value that filters a record out."""
    to: str = ""
    """The output's format, if it is not the input's."""
    transformer: str = ""
    """A function of the whole record, as `module:name`, which comes after the steps."""


ORDERS = Workload(
    "orders",
    2_000_000,
    "csv",
    (
        Step("name", "benchmarks.functions:tidy_name"),
        Step("email", "benchmarks.functions:mask_email"),
        Step("greeting", "benchmarks.functions:fill_greeting", reads=("name",)),
        Step("price", "benchmarks.functions:bulk_price", "double", ("qty",)),
    ),
    floor=2,
    types=(
        ("id", "long"),
        ("qty", "int"),
        ("price", "double"),
        ("ordered", "date"),
        ("paid", "boolean"),
    ),
    at_least=("qty", 1),
    unless=("country", "XX"),
)

WORKLOADS = {
    "orders": ORDERS,
    "orders-parquet": ORDERS._replace(format="parquet"),
    "orders-jsonl": ORDERS._replace(format="jsonl", rows=1_000_000, floor=1.2),
    "orders-100": ORDERS._replace(rows=100, floor=1 / 1.5, rival="map_elements"),
    "visits": Workload(
        "visits",
        1_000_000,
        "csv",
        (
            Step("email", "benchmarks.functions:pseudonym"),
            Step("url", "benchmarks.functions:campaign"),
        ),
        floor=2,
    ),
    "unlifted": Workload(
        "contacts",
        300_000,
        "csv",
        (
            Step("name", "benchmarks.functions:label"),
            Step("email", "benchmarks.functions:mailbox"),
        ),
        floor=1.5,
    ),
    "contacts": Workload(
        "contacts",
        2_000_000,
        "csv",
        (
            Step("name", "tests.corpus.names:tidy_name"),
            Step("last", "tests.corpus.names:hide_surname"),
            Step("city", "tests.corpus.addresses:tidy_city"),
            Step("email", "tests.corpus.contacts:lower_email"),
            Step("phone", "tests.corpus.contacts:us_phone"),
            Step("opted_in", "tests.corpus.contacts:consent", "boolean"),
        ),
        floor=2,
    ),
    "payments": Workload(
        "payments",
        2_000_000,
        "csv",
        (
            Step("amount", "tests.corpus.money:dollars", "double"),
            Step("fee", "tests.corpus.money:to_cents", "long"),
            Step("currency", "tests.corpus.money:currency_code"),
            Step("card", "tests.corpus.codes:mask_card"),
            Step("booked", "tests.corpus.dates:us_to_iso"),
        ),
        floor=2,
        types=(("fee", "double"),),
    ),
    "products": Workload(
        "products",
        2_000_000,
        "csv",
        (
            Step("sku", "tests.corpus.codes:normal_sku"),
            Step("title", "tests.corpus.text:slug"),
            Step("comment", "tests.corpus.text:collapse_spaces"),
            Step("price", "tests.corpus.money:price_label"),
            Step("listed", "tests.corpus.dates:quarter"),
        ),
        floor=2,
        types=(("price", "double"), ("listed", "date")),
    ),
}
