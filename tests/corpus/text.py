"""Free text, tags and file names."""

import html
import json
import os
import re

from .case import Sample

# fmt: off
sample = Sample(
    comment=["Great product, fast delivery!", "  too   many    spaces ", "<p>Hello <b>world</b></p>",
             "Call me on 555-010-4477 or ada@example.com", "line one\r\nline two\n", "Fish &amp; chips",
             "WHY IS THIS BROKEN???", "Love it #happy #Deal see https://example.com/x",
             "“Très bien” — merci\u00a0beaucoup 😀", "N/A", "", None],
    title=["Hello World", "The Quick Brown Fox (2nd ed.)", "10 Tips & Tricks!", "orderDate", "CustomerID",
           "already_snake", "A very long headline that goes on well past the limit", " Re: Fwd: Invoice ",
           "Crème brûlée", "-", "", None],
    tags=["red,green,blue", "Sale, New ,sale", "one", "a;b|c", "x,,y", "books, music", "B,a,C", "kids,toys,",
          "café,thé", " ", "", None],
    path=["/data/in/orders.csv", "report.final.PDF", "C:\\Users\\ada\\notes.txt", "archive.tar.gz", "README",
          "img/photo 1.JPG", "/tmp/.hidden", "a/b/c.json", "résumé.docx", "dir/", "", None],
    extra=['{"plan": "pro", "seats": 5}', '{"plan": "free"}', "{}", '{"plan": null}', '{"plan": "team"}',
           '{"seats": 2}', '{"plan": "pro"}', '{"plan": "free"}', '{"plan": "équipe"}', "{bad", "", None],
    rating=[5, 3, 4, 2, 3, 4, 1, 5, 5, 0, 9, None],
)
# fmt: on

NULL_WORDS = {"", "n/a", "na", "null", "none", "-"}
STOP_WORDS = {"the", "a", "an", "and", "or", "on", "is"}
COMPLAINTS = ["broken", "refund", "late", "damaged"]
TYPOGRAPHY = {"“": '"', "”": '"', "’": "'", "—": "-", "\u00a0": " "}
TAG = re.compile(r"<[^>]+>")
SPACES = re.compile(r"\s+")


def blank(text):
    return text is None or text.strip().lower() in NULL_WORDS


def shorten(text, limit=30, ending="..."):
    if len(text) <= limit:
        return text
    return text[: limit - len(ending)].rstrip() + ending


@sample.field("comment")
def null_words(value, row):
    return None if blank(value) else value


@sample.field("comment")
def collapse_spaces(value, row):
    return SPACES.sub(" ", value).strip()


@sample.field("comment")
def strip_tags(value, row):
    return TAG.sub("", value) if value else value


@sample.field("comment")
def unescape(value, row):
    return html.unescape(value or "")


@sample.field("comment")
def redact(value, row):
    if value is None:
        return None
    value = re.sub(r"[\w.+-]+@[\w-]+\.[\w.]+", "[email]", value)
    value = re.sub(r"\b\d{3}[-.]\d{3}[-.](\d{4})\b", r"XXX-XXX-\1", value)
    return value


@sample.field("comment")
def single_line(value, row):
    return " ".join(value.splitlines())


@sample.field("comment")
def plain_punctuation(value, row):
    if value:
        for fancy, plain in TYPOGRAPHY.items():
            value = value.replace(fancy, plain)
    return value


@sample.field("comment")
def ascii_only(value, row):
    return value.encode("ascii", "ignore").decode()


@sample.field("comment")
def word_count(value, row):
    return len(value.split()) if value else 0


@sample.field("comment")
def hashtags(value, row):
    return [tag.lower() for tag in re.findall(r"#(\w+)", value or "")]


@sample.field("comment")
def stop_shouting(value, row):
    if value and value.isupper():
        value = value.capitalize()
    return re.sub(r"([!?])\1+", r"\1", value or "")


@sample.field("comment")
def keywords(value, row):
    words = re.split(r"\W+", (value or "").lower())
    return " ".join(w for w in words if w and w not in STOP_WORDS)


@sample.field("title")
def slug(value, row):
    return re.sub(r"[^a-z0-9]+", "-", value.lower()).strip("-")


@sample.field("title")
def snake_case(value, row):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", value).lower().replace(" ", "_")


@sample.field("title")
def headline(value, row):
    return shorten(value.strip(), limit=24) if value else ""


@sample.field("title")
def drop_brackets(value, row):
    return re.sub(r"\s*\(.*?\)", "", value or "").strip()


@sample.field("tags")
def tag_list(value, row):
    return [t.strip().lower() for t in value.split(",") if t.strip()] if value else []


@sample.field("tags")
def unique_tags(value, row):
    tags = {tag.strip().lower() for tag in re.split(r"[,;|]", value or "")}
    return ",".join(sorted(tag for tag in tags if tag))


@sample.field("path")
def file_type(value, row):
    return os.path.splitext(value)[1].lstrip(".").lower() if value else None


@sample.field("path")
def file_name(value, row):
    return value.replace("\\", "/").rpartition("/")[2]


@sample.field("extra")
def plan_in_json(value, row):
    try:
        return json.loads(value).get("plan")
    except (TypeError, json.JSONDecodeError):
        return None


@sample.field("rating")
def stars(value, row):
    return "★" * value + "☆" * (5 - value) if value in range(1, 6) else None


@sample.filter
def complaint(row):
    text = (row.get("comment") or "").lower()
    return any(word in text for word in COMPLAINTS) or row["rating"] in (1, 2)


@sample.record
def blanks_to_null(row):
    for key in ("comment", "title", "tags"):
        if blank(row[key]):
            row[key] = None
    return row


@sample.record
def one_row_per_tag(row):
    return [dict(row, tags=tag.strip()) for tag in (row["tags"] or "").split(",") if tag.strip()]
