"""The functions that every tool runs, besides those taken from the test corpus."""

import hashlib
import hmac
from email.utils import parseaddr
from textwrap import shorten
from urllib.parse import parse_qs, urlsplit


def tidy_name(value, row):
    return value.strip().title()


def mask_email(value, row):
    user, domain = value.lower().split("@")
    return user[:1] + "***@" + domain


def fill_greeting(value, row):
    return value.replace("###name###", row["name"])


def bulk_price(value, row):
    return value * 0.9 if row["qty"] >= 10 else value


def pseudonym(value, row):
    return hmac.new(b"not a real key", value.lower().encode(), hashlib.sha256).hexdigest()


def campaign(value, row):
    parts = urlsplit(value)
    return f"{parts.hostname} {parse_qs(parts.query).get('utm_source', ['none'])[0]}"


def label(value, row):
    return shorten(value, 16, placeholder="...")


def mailbox(value, row):
    return None if value is None else parseaddr(value)[1].lower()
