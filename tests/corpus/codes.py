"""Identifiers, product codes, statuses and check digits."""

import re
import uuid

from .case import Sample

# fmt: off
sample = Sample(
    id=[1, 42, 1007, 23456, 999999, 18, 500, 77, 31337, 1234567, 0, None],
    sku=["AB-1234-XL", "ab-0042-s", " CD-77-M ", "EF_9001_L", "GH-5-XS", "AB 1234 XL", "ZZ-0000-M",
         "TEST-1-S", "ÄB-12-L", "AB1234", "", None],
    status=["A", "active", "Shipped", "CANCELLED", "canceled", "P", "in progress", "On-Hold", "shipped ",
            "???", "", None],
    card=["4111 1111 1111 1111", "5500-0000-0000-0004", "340000000000009", "6011000000000004",
          "4012888888881881", "4111111111111112", "5105105105105100", "378282246310005", "4242424242424242",
          "1234", "", None],
    iban=["DE89370400440532013000", "gb82 west 1234 5698 7654 32", "FR1420041010050500013M02606",
          "NL91ABNA0417164300", "DE89 3704 0044 0532 0130 00", "BE68539007547034", "CH9300762011623852957",
          "ES9121000418450200051332", "AT611904300234573201", "none", "", None],
    ean=["4006381333931", "9780306406157", "036000291452", "5901234123457", "4006381333932", "0012345678905",
         "978-0-306-40615-7", "8711253001202", "4.00638E+12", "96385074", "", None],
    version=["1.2.3", "v2.0.0", "10.4", "1.2.3-beta", "0.9.12", "V3.1.4", "2", "1.10.0", "4.0.1", "latest",
             "", None],
    guid=["123e4567-e89b-12d3-a456-426614174000", "{123E4567-E89B-12D3-A456-426614174001}",
          "123e4567e89b12d3a456426614174002", "9f1c2d3e-0000-4000-8000-00000000abcd",
          "00000000-0000-0000-0000-000000000000", "9F1C2D3E-1111-4000-8000-00000000ABCD",
          "9f1c2d3e-2222-4000-8000-00000000abcd", "9f1c2d3e-3333-4000-8000-00000000abcd",
          "9f1c2d3e-4444-4000-8000-00000000abcd", "null", "", None],
    colour=["#FF0000", "00ff00", "#abc", "#1A2B3C", "fff", "#000000", " #c0ffee", "#123456", "#808080", "red",
            "", None],
)
# fmt: on

STATUSES = {
    "a": "active",
    "active": "active",
    "p": "pending",
    "shipped": "shipped",
    "cancelled": "cancelled",
    "canceled": "cancelled",
}
SIZES = ["XS", "S", "M", "L", "XL"]
SKU = re.compile(
    r"""
    (?P<family>[A-Z]{2}) [-_\ ]
    (?P<number>\d+)      [-_\ ]
    (?P<size>[A-Z]+)
    """,
    re.VERBOSE,
)


@sample.field("id")
def customer_number(value, row):
    return f"CUST-{value:06d}"


@sample.field("id")
def padded_id(value, row):
    return str(value).zfill(8) if value is not None else None


@sample.field("sku")
def normal_sku(value, row):
    return re.sub(r"[\s_]+", "-", value.strip().upper())


@sample.field("sku")
def size_rank(value, row):
    size = (value or "").strip().upper().split("-")[-1]
    return SIZES.index(size) if size in SIZES else -1


@sample.field("sku")
def alphanumeric_only(value, row):
    out = ""
    for ch in value:
        if ch.isalnum():
            out += ch.upper()
    return out


@sample.field("sku")
def composite_key(value, row):
    return "|".join([str(row["id"]), (value or "").strip().upper()])


@sample.field("status")
def known_status(value, row):
    try:
        return STATUSES[value.strip().lower()]
    except (KeyError, AttributeError):
        return "other"


@sample.field("status")
def as_constant(value, row):
    return (value or "unknown").strip().upper().replace(" ", "_").replace("-", "_")


@sample.field("card")
def mask_card(value, row):
    if not value:
        return value
    number = value.replace(" ", "").replace("-", "")
    return "*" * (len(number) - 4) + number[-4:]


@sample.field("card")
def card_brand(value, row):
    if not value:
        return None
    if value[0] == "4":
        return "visa"
    elif 51 <= int(value[:2]) <= 55:
        return "mastercard"
    elif value[:2] in ["34", "37"]:
        return "amex"
    else:
        return "other"


@sample.filter
def passes_luhn(row):
    digits = [int(c) for c in row["card"] or "" if c.isdigit()]
    total = 0
    for i, digit in enumerate(reversed(digits)):
        if i % 2 == 1:
            digit *= 2
            if digit > 9:
                digit -= 9
        total += digit
    return len(digits) >= 13 and total % 10 == 0


@sample.field("iban")
def iban_in_fours(value, row):
    compact = value.replace(" ", "").upper()
    return " ".join(compact[i : i + 4] for i in range(0, len(compact), 4))


@sample.field("iban")
def iban_country(value, row):
    prefix = (value or "")[:2].upper()
    return prefix if prefix.isalpha() and value[2:4].isdigit() else None


@sample.field("ean")
def gtin14(value, row):
    code = (value or "").replace("-", "")
    if not code.isdigit() or len(code) not in (8, 12, 13, 14):
        return None
    return code.rjust(14, "0")


@sample.filter
def ean_checks_out(row):
    code = row["ean"]
    if not code or len(code) != 13 or not code.isdigit():
        return False
    total = sum(int(code[i]) * (3 if i % 2 else 1) for i in range(12))
    return (10 - total % 10) % 10 == int(code[12])


@sample.field("version")
def major_version(value, row):
    head = value.lstrip("vV").split(".")[0]
    return int(head) if head.isdigit() else None


@sample.field("version")
def three_part_version(value, row):
    match (value or "").lower().removeprefix("v").split("."):
        case [major, minor, patch]:
            return f"{major}.{minor}.{patch}"
        case [major, minor]:
            return f"{major}.{minor}.0"
        case [major] if major.isdigit():
            return f"{major}.0.0"
    return None


@sample.field("guid")
def canonical_uuid(value, row):
    try:
        return str(uuid.UUID(value))
    except (ValueError, TypeError):
        return None


@sample.field("guid")
def bare_guid(value, row):
    return None if value in (None, "", "null") else value.strip("{}").replace("-", "").lower()


@sample.field("colour")
def red_channel(value, row):
    return int(value.strip().lstrip("#")[0:2], 16)


@sample.field("colour")
def long_hex_colour(value, row):
    code = (value or "").strip().lstrip("#").lower()
    if len(code) == 3:
        code = "".join(c * 2 for c in code)
    return "#" + code if re.match("^[0-9a-f]{6}$", code) else None


@sample.filter
def one_in_ten(row):
    return row["id"] % 10 == 7


@sample.record
def sku_parts(row):
    m = SKU.match((row["sku"] or "").strip().upper())
    if not m:
        raise ValueError("malformed SKU")
    row["family"] = m["family"]
    row["number"] = int(m["number"])
    row["size"] = m["size"]
    return row


RENAMES = {"id": "product_id", "ean": "barcode", "colour": "color"}


@sample.record
def rename_columns(row):
    return {RENAMES.get(key, key): value for key, value in row.items()}
