"""The seeded inputs of the suite `shapes`."""

import gzip
import json
from pathlib import Path

import polars as pl

from benchmarks.inputs import Maker, orders
from benchmarks.shape_cases import COLUMNS, ROWS_IN_A_FILE


def columns(make):
    """Every tenth holds names, and the one after it whole numbers."""
    kinds = [
        lambda: make.untidy(make.word()),
        lambda: make.numbers(0, 10**6),
        *[make.word, lambda: make.money(900), lambda: make.digits(3), make.word] * 2,
    ]
    return {f"c{number}": kinds[number % len(kinds)]() for number in range(COLUMNS)}


def articles(make):
    """Bodies of about 4 kB."""
    sentences = pl.select(Maker(2000, make.random).phrase(16, [" ", " ", ", "])).to_series()
    body = pl.concat_str([make.pick(sentences) for _ in range(44)], separator=". ")
    return {"id": pl.int_range(make.rows), "teaser": make.word(), "body": body}


def letters(make):
    street = make.numbers(1, 200).cast(pl.String) + " " + make.word() + " street"
    return {
        "id": pl.int_range(make.rows),
        "name": make.untidy(make.name() + " " + make.name()),
        "address": street + "\n" + make.digits(5) + " " + make.word(),
        "note": make.phrase(6, [" ", " ", "\n", ", ", ' "']),
    }


def foreign(make):
    return orders(make) | {
        "name": make.untidy(make.name(0.8) + " " + make.name(0.8)),
        "greeting": make.pick(["Grüße, ###name###", "###name###さん", "Γεια ###name###", "👋"]),
    }


def sparse(make):
    return {
        name: column if name == "id" else make.sometimes(0.3, None, column)
        for name, column in orders(make).items()
    }


def invalid(make):
    return orders(make) | {"qty": make.sometimes(0.12, 0, make.numbers(1, 20))}


def raising(make):
    """A fifth of the addresses have no @, which makes the function raise."""
    email = make.sometimes(0.2, make.word(), make.email())
    return orders(make) | {"email": email, "qty": make.numbers(1, 20)}


def deep(make):
    def line():
        return pl.struct(sku="K-" + make.digits(4), qty=make.numbers(1, 9), price=make.money(90))

    place = pl.struct(city=make.word(), point=pl.struct(lat=make.money(90), lon=make.money(180)))
    home = pl.struct(email=make.email(), address=pl.struct(street=make.word(), place=place))
    return {
        "id": pl.int_range(make.rows),
        "customer": pl.struct(name=make.untidy(make.name()), contact=pl.struct(home=home)),
        "lines": pl.concat_list(line(), line(), line(), line()).list.head(make.numbers(1, 5)),
        "tags": pl.concat_list(make.word(), make.word()),
        "total": pl.lit(0.0),
    }


def _object(**members):
    """The JSON text of an object, from that of its members. One that is null is left out."""
    pairs = [f'"{key}":' + value.cast(pl.String) for key, value in members.items()]
    return "{" + pl.concat_str(pairs, separator=",", ignore_nulls=True) + "}"


def _array(make, most, element):
    elements = pl.concat_list(element() for _ in range(most))
    return "[" + elements.list.head(make.numbers(1, most + 1)).list.join(",") + "]"


def _text(value):
    return '"' + value + '"'


def events(make):
    """About 1 kB each. Members come and go, and two senders put them in different orders."""

    def maybe(share, value):
        return make.sometimes(share, value, None)

    def item():
        return _object(
            sku=_text("K-" + make.digits(4)),
            title=_text(make.phrase(3, [" "])),
            qty=make.numbers(1, 9),
            price=make.money(90),
            coupon=maybe(0.2, _text(make.word())),
        )

    def url():
        query = make.pick(["", "?utm_source=mail&id=", "?ref="]) + make.digits(5)
        return _text("https://shop.example/" + make.word() + "/" + make.word() + query)

    agents = [
        "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
        "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    ]
    members = {
        "id": _text("e-" + make.digits(9) + "-" + make.digits(9)),
        "type": _text(make.pick(["view", "click", "cart", "purchase"])),
        "time": _text(make.days().cast(pl.String) + "T10:15:00." + make.digits(3) + "Z"),
        "user": _object(
            id=make.numbers(1, 10**7),
            name=maybe(0.7, _text(make.name(0.1) + " " + make.name(0.1))),
            email=_text(make.email()),
            traits=maybe(0.6, _object(plan=_text(make.word()), age=make.numbers(18, 90))),
        ),
        "context": _object(
            ip=_text("192.0.2." + make.numbers(1, 255).cast(pl.String)),
            agent=_text(make.pick(agents)),
            page=_object(
                url=url(),
                title=_text(make.phrase(5, [" "])),
                referrer=make.sometimes(0.5, url(), pl.lit("null")),
            ),
            device=_object(
                os=_object(name=_text(make.word()), version=_text(make.digits(2))),
                screen=_object(width=make.numbers(320, 3840), height=make.numbers(480, 2160)),
                touch=make.pick([True, False]),
            ),
            geo=maybe(
                0.8,
                _object(
                    country=_text(make.pick(["DE", "FR", "GB", "US", "JP"])),
                    city=_text(make.word()),
                    point=_array(make, 2, lambda: make.money(90).cast(pl.String)),
                ),
            ),
        ),
        "items": maybe(0.7, _array(make, 6, item)),
        "tags": _array(make, 5, lambda: _text(make.word())),
        "experiments": maybe(
            0.7, _array(make, 4, lambda: _object(id=make.numbers(1, 99), arm=_text(make.word())))
        ),
        "note": maybe(0.3, _text(make.phrase(12, [" ", " ", " ", ", ", "\\n"]))),
    }
    other_order = {key: members[key] for key in sorted(members)}
    return {"line": make.sometimes(0.3, _object(**other_order), _object(**members))}


def messages(make):
    """About 100 bytes each."""
    humidity = make.sometimes(0.6, make.numbers(10, 99), None)
    line = _object(
        device=_text("dev-" + make.digits(4)),
        time=make.numbers(1_700_000_000, 1_800_000_000),
        reading=_object(temp=make.money(40), humidity=humidity),
        battery=make.sometimes(0.5, make.numbers(0, 100), None),
        status=make.sometimes(0.5, _text(make.pick(["ok", "low", "charging"])), None),
        fix=make.sometimes(0.2, _object(lat=make.money(90), lon=make.money(180)), None),
    )
    return {"line": line}


def _write_lines(frame, path):
    frame.write_csv(path, include_header=False, quote_style="never")


def _write_gzipped(frame, path):
    with gzip.open(path, "wb", compresslevel=4) as file:
        file.write(frame.write_ndjson().encode())


def _write_escaped(frame, path):
    """As Python's json module writes by default: with spaces, and only ASCII."""
    with path.open("w") as file:
        file.writelines(json.dumps(row, default=str) + "\n" for row in frame.iter_rows(named=True))


def _write_uneven(frame, path):
    """A field that no function reads is left out where it is null."""
    with path.open("w") as file:
        for row in frame.iter_rows(named=True):
            kept = {k: v for k, v in row.items() if v is not None or k in ("name", "email")}
            file.write(json.dumps(kept, default=str, separators=(",", ":")) + "\n")


def _write_files(frame, path):
    path.mkdir(exist_ok=True)
    for number, part in enumerate(frame.iter_slices(ROWS_IN_A_FILE)):
        part.write_csv(path / f"{number:05}.csv")


_WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "jsonl.gz": _write_gzipped,
}
_WRITTEN_OTHERWISE = {
    "escaped": (foreign, _write_escaped),
    "uneven": (sparse, _write_uneven),
    "events": (events, _write_lines),
    "messages": (messages, _write_lines),
    "files": (orders, _write_files),
}


def file(folder, case, rows, seed):
    """A file, or a folder of them. Made on first use."""
    path = Path(folder, f"shape-{case.data}-{rows}-{seed}.{case.format}")
    if not path.exists():
        plain = globals().get(case.data), _WRITERS[case.format]
        fields, write = _WRITTEN_OTHERWISE.get(case.data, plain)
        write(pl.select(**fields(Maker(rows, seed))), partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path
