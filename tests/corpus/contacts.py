"""E-mail addresses, phone numbers and links."""

import hashlib
import re
from urllib.parse import parse_qs, urlparse

from .case import Sample

# fmt: off
sample = Sample(
    email=["ada@example.com", " Grace.Hopper@Example.ORG ", "alan+news@gmail.com", "m.o.neil@gmail.com",
           "john@gmial.com", "jl@mail.example.co.uk", "Lu B <lu@example.de>", "x@mailinator.com",
           "josé@example.es", "not an email", "", None],
    phone=["(555) 010-4477", "555-010-1234", "+1 555 010 9999", "5550103322", "555.010.8080 x12",
           "+44 20 7946 0958", "020 7946 0018", "1-555-010-7000", "0049 30 901820", "n/a", "", None],
    url=["https://www.example.com/", "http://example.org/a/b?utm_source=mail&id=7", "example.net",
         "https://shop.example.com/cart#top", "HTTPS://Example.com/About/", "www.example.io/docs",
         "https://example.com:8443/x.pdf", "https://example.com/?q=a%20b", "https://bücher.example/",
         " https://example.com/p/42 ", "", None],
    handle=["@ada", "grace", "@Alan_T", "https://twitter.com/mary", "@john ", "JL", "@lu", "x", "@josé",
            "-", "", None],
    opted_in=["yes", "Y", "no", "TRUE", "0", "1", " n ", "false", "sí", "Yes", "", None],
    country=["US", "US", "US", "US", "US", "GB", "GB", "US", "DE", "US", "CA", None],
)
# fmt: on

EMAIL = re.compile(r"^[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}$")
DOMAIN_TYPOS = {"gmial.com": "gmail.com", "gmail.co": "gmail.com", "hotmial.com": "hotmail.com"}
THROWAWAY = frozenset({"mailinator.com", "yopmail.com", "trashmail.com"})
DIALLING_CODES = {"US": "1", "CA": "1", "GB": "44", "DE": "49"}


def _digits(text):
    return "".join(ch for ch in text if ch.isdigit())


def _domain(email):
    return email.rsplit("@", 1)[-1].strip().lower()


@sample.field("email")
def lower_email(value, row):
    return value.strip().lower() if value else None


@sample.field("email")
def valid_email_or_null(value, row):
    if value and EMAIL.match(value.strip()):
        return value.strip()
    return None


@sample.field("email")
def require_email(value, row):
    if value is None or value.count("@") != 1:
        raise ValueError(f"bad email: {value!r}")
    return value


@sample.field("email")
def email_domain(value, row):
    return value.split("@")[1].lower()


@sample.field("email")
def mask_email(value, row):
    if not value or "@" not in value:
        return value
    user, domain = value.strip().split("@")
    return user[0] + "***@" + domain


@sample.field("email")
def canonical_gmail(value, row):
    local, _, domain = value.strip().lower().partition("@")
    if domain in ("gmail.com", "googlemail.com"):
        local = local.split("+")[0].replace(".", "")
        domain = "gmail.com"
    return f"{local}@{domain}"


@sample.field("email")
def fix_domain_typos(value, row):
    if value is None:
        return value
    for wrong, right in DOMAIN_TYPOS.items():
        if value.endswith("@" + wrong):
            return value[: -len(wrong)] + right
    return value


@sample.field("email")
def address_in_brackets(value, row):
    if m := re.search(r"<([^>]+)>", value or ""):
        return m.group(1)
    return value


@sample.field("email")
def hash_email(value, row):
    if not value:
        return None
    return hashlib.sha256(value.strip().lower().encode("utf-8")).hexdigest()


@sample.field("phone")
def phone_digits(value, row):
    return re.sub(r"\D", "", value or "")


@sample.field("phone")
def us_phone(value, row):
    if value is None:
        return None
    digits = _digits(value)
    if len(digits) == 11 and digits[0] == "1":
        digits = digits[1:]
    if len(digits) != 10:
        return None
    return "({}) {}-{}".format(digits[:3], digits[3:6], digits[6:])


@sample.field("phone")
def e164(value, row):
    if not value:
        return None
    number = re.sub(r"[^\d+]", "", value)
    if not number:
        return None
    if number.startswith("+"):
        return number
    if number.startswith("00"):
        return "+" + number[2:]
    return "+" + DIALLING_CODES.get(row["country"], "1") + number.lstrip("0")


@sample.field("phone")
def drop_punctuation(value, row):
    for ch in "()-. ":
        value = value.replace(ch, "")
    return value


@sample.field("phone")
def extension(value, row):
    found = re.search(r"(?:x|ext\.?)\s*(\d+)$", str(value))
    return int(found[1]) if found else None


@sample.field("phone")
def last_four(value, row):
    digits = "".join(filter(str.isdigit, value or ""))
    return digits[-4:].rjust(len(digits), "*")


@sample.field("url")
def add_scheme(value, row):
    url = (value or "").strip()
    if url and not url.lower().startswith(("http://", "https://")):
        url = "https://" + url
    return url.rstrip("/") or None


@sample.field("url")
def host_by_splitting(value, row):
    host = value.strip().lower().split("//")[-1].split("/")[0].split(":")[0]
    return host[4:] if host.startswith("www.") else host


@sample.field("url")
def campaign_source(value, row):
    if not value:
        return None
    return parse_qs(urlparse(value).query).get("utm_source", [None])[0]


@sample.field("url")
def without_query(value, row):
    if value is None:
        return None
    cut = value.find("?")
    return value if cut == -1 else value[:cut]


@sample.field("handle")
def bare_handle(value, row):
    return value and value.strip().split("/")[-1].lstrip("@").lower()


@sample.field("opted_in")
def consent(value, row):
    return str(value).strip().lower() in {"y", "yes", "true", "1"}


@sample.filter
def not_throwaway(row):
    email = row.get("email")
    return bool(email) and _domain(email) not in THROWAWAY


@sample.filter
def reachable(row):
    return any(row.get(key) for key in ("email", "phone"))


@sample.record
def contact_card(row):
    email = (row["email"] or "").strip().lower()
    return {
        "email": email or None,
        "domain": _domain(email) if "@" in email else None,
        "has_phone": len(_digits(row["phone"] or "")) >= 7,
    }
