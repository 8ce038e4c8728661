"""Seeded, made-up input data."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

_SYLLABLES = (
    "al an ar be bo ca da de el en fa ga ha il jo ka la li ma mi na ni or pa ra ri sa ta vi"
)
_FOREIGN = [
    "zoë jo sé mül ler çe lik ła ga ør sø ván nguy ễn ån",
    "ан на ив ов ми ла се рг ей ко",
    "αλ εξ νι κο μα ρι δη",
    "王 李 张 伟 芳 山 田 花 子",
]
_WORDS = "red steel large soft travel desk garden lamp chair bottle cable set of the with for new"
_DOMAINS = ["example.com", "Example.org", "mail.example.net", "SHOP.EXAMPLE"]


class Maker:
    def __init__(self, rows, seed):
        self.rows, self.random = rows, np.random.default_rng(seed)

    def pick(self, options, weights=None):
        return pl.lit(
            pl.Series(options).gather(self.random.choice(len(options), self.rows, p=weights))
        )

    def numbers(self, low, high):
        return pl.lit(pl.Series(self.random.integers(low, high, self.rows)))

    def digits(self, count):
        return self.numbers(0, 10**count).cast(pl.String).str.zfill(count)

    def sometimes(self, share, then, otherwise):
        chosen = pl.lit(pl.Series(self.random.random(self.rows) < share))
        return pl.when(chosen).then(then).otherwise(otherwise)

    def money(self, most):
        return pl.lit(pl.Series(self.random.integers(50, most * 100, self.rows) / 100))

    def days(self):
        return self.pick([date(2021, 1, 1) + timedelta(days) for days in range(2000)])

    def word(self, syllables=_SYLLABLES):
        parts = syllables.split()
        return self.pick(parts) + self.pick(parts) + self.pick(["", *parts])

    def name(self, foreign=0.0):
        word = self.word()
        for script, share in zip(_FOREIGN, (0.55, 0.2, 0.1, 0.15), strict=True):
            # The shares overlap, so they are raised a little to add up to `foreign`.
            word = self.sometimes(1.15 * foreign * share, self.word(script), word)
        return word

    def untidy(self, text):
        return self.pick(["", "", "", " "]) + self.sometimes(0.2, text.str.to_uppercase(), text)

    def email(self):
        return self.word() + "." + self.word() + "@" + self.pick(_DOMAINS)

    def phrase(self, words, gaps):
        parts = [self.pick(_WORDS.split()) + self.pick(gaps) for _ in range(words - 1)]
        return pl.concat_str(*parts, self.word())


def orders(make):
    return {
        "id": pl.int_range(make.rows) + 1_000_000,
        "name": make.untidy(make.name() + " " + make.name()),
        "email": make.email(),
        "country": make.pick(
            ["DE", "FR", "GB", "US", "JP", "XX"], [0.2, 0.2, 0.2, 0.2, 0.18, 0.02]
        ),
        "sku": "K-" + make.digits(4),
        "qty": make.sometimes(0.005, 0, make.numbers(1, 20)),
        "price": make.money(500),
        "ordered": make.days(),
        "paid": make.pick([True, False]),
        "greeting": make.pick(["Dear ###name###", "Hello ###name###!", "Thanks, ###name###", "Hi"]),
    }


def visits(make):
    query = make.pick(["", "?utm_source=mail&id=", "?utm_source=ads&page=", "?ref="])
    return {
        "id": pl.int_range(make.rows),
        "email": make.email(),
        "url": "https://" + make.pick(_DOMAINS) + "/" + make.word() + query + make.digits(5),
        "seconds": make.numbers(1, 900),
    }


def contacts(make):
    """A third of the names and cities are not ASCII."""
    area, line = make.numbers(200, 999).cast(pl.String), make.digits(4)
    return {
        "id": pl.int_range(make.rows),
        "name": make.untidy(make.name(1 / 3) + " " + make.word()),
        "last": make.name(1 / 3),
        "city": make.untidy(make.name(1 / 3)) + make.pick(["", "", ", North", " "]),
        "email": make.sometimes(0.05, None, make.untidy(make.email())),
        "phone": make.pick(["", "+1 ", "1-"]) + area + make.pick(["-555-", " 555 ", "555"]) + line,
        "opted_in": make.pick(["Y", "yes", "no", "N", "TRUE", "0"]),
    }


def payments(make):
    amount = make.pick(["", "", "1,", "12,"]) + make.numbers(100, 1000).cast(pl.String)
    return {
        "id": pl.int_range(make.rows),
        "amount": make.pick(["$", ""]) + amount + "." + make.digits(2),
        "fee": make.money(30),
        "currency": make.pick(["USD", "usd", "EUR", "GBP", "$", "€"]),
        "card": pl.concat_str([make.digits(4) for _ in range(4)], separator=" "),
        "booked": make.days().dt.strftime("%m/%d/%Y"),
        "reference": make.word() + "/" + make.digits(6),
    }


def products(make):
    return {
        "id": pl.int_range(make.rows),
        "sku": make.untidy(make.word() + make.pick(["_", " ", "-"]) + make.digits(5)),
        "title": make.untidy(make.phrase(3, [" ", " ", " & ", " / "])),
        "comment": make.phrase(7, [" ", " ", " ", "  ", ", "]),
        "price": make.money(3000),
        "listed": make.days(),
    }


def frame(data, rows, seed):
    return pl.select(**globals()[data](Maker(rows, seed)))


def file(folder, data, rows, format, seed):
    """Made on first use. A large one is made in blocks, to bound memory."""
    path = Path(folder, f"{data}-{rows}-{seed}.{format}")
    if not path.exists():
        block = 2_000_000
        parts = [frame(data, min(block, rows - at), [seed, at]) for at in range(0, rows, block)]
        writer = {"csv": "write_csv", "jsonl": "write_ndjson", "parquet": "write_parquet"}[format]
        getattr(pl.concat(parts), writer)(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path
