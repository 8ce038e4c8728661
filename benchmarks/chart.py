"""Draws docs/speed.svg from the first table of docs/benchmarks.md, where the figures stand."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
_ROW = re.compile(r"^\| `([\w-]+)` \|.*\| \*\*([0-9.]+)x\*\* \|", re.MULTILINE)
WIDTH, LEFT, TOP, PITCH, BAR = 640, 130, 44, 26, 16


def drawing():
    table = (DOCS / "benchmarks.md").read_text().split("## Shapes of data")[1]
    rows = _ROW.findall(table.split("\n## ")[0])
    rows.sort(key=lambda row: -float(row[1]))
    unit = (WIDTH - LEFT - 60) / float(rows[0][1])
    bottom = TOP + PITCH * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}"'
        f' width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2430">',
        f'<rect width="{WIDTH}" height="{bottom + 30}" rx="6" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">'
        "rowlift's speed, as a multiple of the fastest tool that runs the same functions</text>",
    ]
    for number, (name, ratio) in enumerate(rows):
        y, length = TOP + PITCH * number, float(ratio) * unit
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR}" fill="#3558d4"/>',
            f'<text x="{LEFT + length + 6:.0f}" y="{y + 13}">{ratio}x</text>',
        ]
    peer = f"{LEFT + unit:.0f}"
    parts += [
        f'<path d="M{peer} {TOP - 6}V{bottom}" stroke="#e08a00" stroke-dasharray="3 3"/>',
        f'<text x="{peer}" y="{bottom + 16}" text-anchor="middle">1x: that tool</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(drawing())
