"""Functions on logs, XML, Avro, ORC, JSON arrays and zip, beside a loop over the best library.

Each input holds the same web requests, and each output is JSON Lines.
"""

import filecmp
import json
import os
import random
import sys
import zipfile

import polars as pl

from benchmarks.measure import peak_mib, seconds
from benchmarks.pipelines import ROWLIFT

ROWS = {
    "hits.log": 1_800_000,
    "hits.xml": 300_000,
    "nested.xml": 400_000,
    "hits.avro": 500_000,
    "hits.orc": 1_000_000,
    "hits.json": 1_000_000,
    "hits.zip": 800_000,
}
_BLOCK = 20_000
_AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_2 like Mac OS X) Mobile/15E148",
    "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://example.com/bot)",
    "curl/8.5.0",
]


def _code(name, arguments, body):
    return {"code": f"def {name}({arguments}):\n    return {body}\n"}


_STEPS = [
    {"filter": _code("filter", "row", "row['method'] != 'HEAD'")},
    {"schema": {"fields": {"status": {"type": "int"}, "bytes": {"type": "int"}}}},
    {
        "fields": {
            "path": _code("transform", "value, row", "value.split('?')[0].lower()"),
            "failed": _code("transform", "value, row", "row['status'] >= 400") | {"new": True},
            "robot": _code("transform", "value, row", "'bot' in row['agent'].lower()")
            | {"new": True},
        }
    },
]


def _hits(seed):
    draw = random.Random(seed)
    return [
        {
            "client": f"198.51.{draw.randrange(256)}.{draw.randrange(256)}",
            "time": f"09/Oct/2023:{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02} +0000",
            "method": draw.choice(["GET"] * 7 + ["POST", "POST", "HEAD"]),
            "path": f"/Shop/item/{draw.randrange(10**6)}" + draw.choice(["", "?page=2&sort=up"]),
            "protocol": "HTTP/1.1",
            "status": draw.choice([200] * 8 + [304, 404, 500]),
            "bytes": draw.randrange(10**5),
            "referrer": f"https://example.com/{draw.randrange(1000)}",
            "agent": draw.choice(_AGENTS),
        }
        for n in range(_BLOCK)
    ]


def _write(path, hits, times):
    """Write the same block of requests so many times."""

    def repeated(file, start, block, between="", end=""):
        file.write(start.encode())
        for count in range(times):
            file.write(((between if count else "") + block).encode())
        file.write(end.encode())

    def element(hit):
        fields = "".join(f"\n    <{k}>{str(v).replace('&', '&amp;')}</{k}>" for k, v in hit.items())
        headers = "<header>Accept</header>" * (2 + hit["bytes"] % 3)
        more = f"\n    <headers>{headers}</headers>" if path.stem == "nested" else ""
        return f"  <hit>{fields}{more}\n  </hit>\n"

    line = '{client} - - [{time}] "{method} {path} {protocol}" {status} {bytes} '
    line += '"{referrer}" "{agent}"\n'
    frame = pl.DataFrame(hits)
    with open(path, "wb") as file:
        match path.suffix:
            case ".log":
                repeated(file, "", "".join(map(line.format_map, hits)))
            case ".xml":
                repeated(file, "<hits>\n", "".join(map(element, hits)), end="</hits>\n")
            case ".json":
                block = ",\n".join(map(json.dumps, frame.rows()))
                repeated(file, f"[{json.dumps(frame.columns)},\n", block, ",\n", "]")
            case ".zip":
                book = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
                with book, book.open("hits.csv", "w") as inner:
                    repeated(inner, frame[:0].write_csv(), frame.write_csv(include_header=False))
            case ".avro":
                blocks = [*frame.iter_slices(500)] * times
                pl.concat(blocks, rechunk=False).write_avro(file, "deflate", name="Hit")
            case ".orc":
                from pyarrow import orc

                table = pl.concat([frame] * times).to_arrow(compat_level=pl.CompatLevel.oldest())
                orc.write_table(table, file, compression="snappy")


def _command(settings, name, scale):
    source, hits = settings.scratch / name, _hits(settings.seed)
    _write(source, hits, max(round(ROWS[name] * settings.scale * scale / _BLOCK), 1))
    options = {"pattern": "nginx"} if source.suffix == ".log" else {}
    pipeline = settings.scratch / "p.yaml"
    pipeline.write_text(json.dumps({"input": options | {"path": name}, "steps": _STEPS}))
    return source, [*ROWLIFT, "run", pipeline, "-o", settings.scratch / "ours.jsonl", "--quiet"]


def _timed(command):
    before, wall = sum(os.times()[2:4]), seconds(command)
    return wall, sum(os.times()[2:4]) - before


def _chosen(settings):
    return [name for name in ROWS if not settings.cases or name in settings.cases]


def run(settings):
    print("\nmore-formats: seconds of wall and processor time, and rowlift's speed over the loop's")
    ours, theirs = settings.scratch / "ours.jsonl", settings.scratch / "theirs.jsonl"
    for name in _chosen(settings):
        source, command = _command(settings, name, 1)
        loop = [sys.executable, "-m", "benchmarks.more_formats_loop", source, theirs]
        a, b = (min(_timed(it) for _ in range(settings.repeat)) for it in (command, loop))
        if not filecmp.cmp(ours, theirs, shallow=False):
            raise SystemExit(f"the results for {name} differ")
        times = f"rowlift {a[0]:5.2f} {a[1]:5.2f}   loop {b[0]:5.2f} {b[1]:5.2f}"
        print(f"  {name:12}{times}   {b[0] / a[0]:5.2f}x", flush=True)
        source.unlink()


def memory(settings):
    print("\nmore-formats-memory: rowlift's peak, all processes, and at ten times the size")
    for name in _chosen(settings):
        small, large = (peak_mib(_command(settings, name, it)[1]) for it in (0.5, 5))
        print(f"  {name:12}{small:5,.0f} MiB {large:5,.0f} MiB  {large / small:4.2f}x", flush=True)
        (settings.scratch / name).unlink()
