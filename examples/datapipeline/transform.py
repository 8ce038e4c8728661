"""DataPipeline's "Transform Records using Schema". pipeline.yaml does the same from a file."""

from datetime import date
from decimal import Decimal

import rowlift
from rowlift import field


class Customer(rowlift.Schema):
    name: str = field(allow_blank=False, max_length=100)
    age: int = field(type="int", min=25, max=75)
    balance: Decimal | None
    active: bool | None
    last_updated: date | None = field(name="lastUpdated", pattern="yyyy-MM-dd")


records = [
    {
        "name": "John Smith",
        "age": "72",
        "balance": "31.05",
        "active": "true",
        "lastUpdated": "2019-12-19",
    },
    {
        "name": "Jane Powers",
        "age": "26",
        "balance": None,
        "active": "false",
        "lastUpdated": "2020-10-30",
    },
]

rowlift.Pipeline().schema(Customer).run(records, output_format="console")
