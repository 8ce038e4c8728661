"""The seeded inputs of the suite `wide`."""

import json
from pathlib import Path

import polars as pl

from benchmarks.inputs import Maker, orders
from benchmarks.wide_cases import COLUMNS, FILES

_FEWEST_ROWS_IN_A_FILE = 10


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
    return orders(make) | {"qty": make.sometimes(0.2, 0, make.numbers(1, 20))}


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
    rows = max(_FEWEST_ROWS_IN_A_FILE, frame.height // FILES)
    for number, part in enumerate(frame.iter_slices(rows)):
        part.write_csv(path / f"{number:05}.csv")


_WRITERS = {"csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson}
_WRITTEN_OTHERWISE = {
    "escaped": (foreign, _write_escaped),
    "uneven": (sparse, _write_uneven),
    "files": (orders, _write_files),
}


def file(folder, case, rows, seed):
    """A file, or a folder of them. Made on first use."""
    path = Path(folder, f"wide-{case.data}-{rows}-{seed}.{case.format}")
    if not path.exists():
        plain = globals().get(case.data), _WRITERS[case.format]
        fields, write = _WRITTEN_OTHERWISE.get(case.data, plain)
        write(pl.select(**fields(Maker(rows, seed))), partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path
