"""Prices, quantities, tax and currencies."""

import math
import re
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation

from .case import Sample

D = Decimal
# fmt: off
sample = Sample(
    amount=["19.99", "$1,234.50", "250", " 7.5 ", "(45.00)", "-3.10", "$0.99", "12000.00", "€89.90",
            "N/A", "", None],
    betrag=["19,99", "1.234,50", "250", "7,5", "45,00", "-3,10", "0,99", "12.000,00", "89,90 €", "k.A.",
            "", None],
    price=[19.99, 1234.5, 250.0, 7.5, 45.0, 2.675, 0.99, 12000.0, 89.9, -3.1, 0.0, None],
    net=[D("19.99"), D("1234.50"), D("250"), D("7.5"), D("45.00"), D("2.675"), D("0.99"), D("12000.00"),
         D("89.90"), D("-3.10"), D("0.00"), None],
    cents=[1999, 123450, 25000, 750, 4500, 268, 99, 1200000, 8990, -310, 0, None],
    qty=[1, 2, 10, 3, 12, 100, 5, 1, 7, -1, 0, None],
    discount=["10%", "0%", "12.5%", "5 %", "0.15", "20%", "0", "50%", "7%", "none", "", None],
    currency=["USD", "usd", "EUR", "GBP", "USD", "$", "USD", "JPY", "€", "EUR", "", None],
    revenue=["1.2M", "350K", "900", "2B", "45k", "3.5m", "12K", "7", "0.4M", "?", "", None],
)
# fmt: on

RATES = {"USD": 1.0, "EUR": 1.08, "GBP": 1.27, "JPY": 0.0067}
SYMBOLS = {"$": "USD", "€": "EUR", "£": "GBP"}
MULTIPLIERS = {"K": 1_000, "M": 1_000_000, "B": 1_000_000_000}
TIERS = [(1000, "large"), (100, "medium"), (0, "small")]
VAT = Decimal("0.19")
CENT = Decimal("0.01")


def to_cent(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, rounding=ROUND_HALF_UP)


@sample.field("amount")
def dollars(value, row):
    return float(value.replace("$", "").replace(",", ""))


@sample.field("amount")
def float_or_null(value, row):
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


@sample.field("amount")
def accounting_number(value, row):
    if value in (None, "", "N/A"):
        return None
    text = value.strip()
    negative = text.startswith("(") and text.endswith(")")
    number = float(re.sub(r"[^0-9.\-]", "", text))
    return -number if negative else number


@sample.field("amount")
def exact_amount(value, row):
    if not value:
        return None
    try:
        return Decimal(value.strip().lstrip("$€").replace(",", ""))
    except InvalidOperation:
        return None


@sample.field("betrag")
def german_amount(value, row):
    value = value.replace("€", "").strip()
    return Decimal(value.replace(".", "").replace(",", ".")).quantize(Decimal("0.01"))


@sample.field("price")
def to_cents(value, row):
    return int(round(value * 100))


@sample.field("price")
def bulk_discount(value, row):
    return round(value * 0.9, 2) if row["qty"] >= 10 else value


@sample.field("price")
def in_dollars(value, row):
    rate = RATES.get((row["currency"] or "USD").upper())
    if value is None or rate is None:
        return None
    return round(value * rate, 2)


@sample.field("price")
def price_label(value, row):
    return "" if value is None else f"${value:,.2f}"


@sample.field("price")
def charm_price(value, row):
    return math.ceil(value) - 0.01


@sample.field("price")
def order_size(value, row):
    for floor, label in TIERS:
        if value >= floor:
            return label
    return "refund"


@sample.field("price")
def float_to_decimal(value, row):
    return to_cent(Decimal(str(value))) if value is not None else None


@sample.field("net")
def gross(value, row):
    return to_cent(value * (1 + VAT))


@sample.field("net")
def unit_price(value, row):
    if not row["qty"]:
        return None
    return (value / row["qty"]).quantize(Decimal("0.0001"))


@sample.field("net")
def ledger_text(value, row):
    if value is None:
        return "0.00"
    return f"{abs(value):.2f}" + (" CR" if value < 0 else "")


@sample.field("cents")
def from_cents(value, row):
    return value / 100


@sample.field("cents")
def cents_text(value, row):
    whole, part = divmod(abs(value), 100)
    return "%s%d.%02d" % ("-" if value < 0 else "", whole, part)


@sample.field("qty")
def clamp_quantity(value, row):
    return max(0, min(value or 0, 99))


@sample.field("discount")
def fraction(value, row):
    text = (value or "").strip()
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return float(text)
    except ValueError:
        return 0.0


@sample.field("currency")
def currency_code(value, row):
    code = SYMBOLS.get(value, value or "USD").upper()
    assert code in RATES, "unknown currency " + code
    return code


@sample.field("revenue")
def expand_magnitude(value, row):
    m = re.fullmatch(r"([\d.]+)\s*([KMB]?)", (value or "").upper())
    if not m:
        return None
    number, suffix = m.groups()
    return int(float(number) * MULTIPLIERS.get(suffix, 1))


@sample.filter
def real_sale(row):
    return (row["qty"] or 0) > 0 and row["net"] > Decimal("0")


@sample.filter
def totals_agree(row):
    return abs(row["price"] * 100 - row["cents"]) < 0.5


@sample.record
def invoice_line(row):
    subtotal = row["net"] * row["qty"]
    tax = to_cent(subtotal * VAT)
    return {**row, "subtotal": subtotal, "tax": tax, "total": subtotal + tax}


@sample.record
def debit_and_credit(row):
    cents = row.pop("cents") or 0
    row["debit"] = cents if cents > 0 else 0
    row["credit"] = -cents if cents < 0 else 0
    return row
