"""Writes a made-up orders file with the flaws of a real one: python make_orders.py PATH ROWS."""

import csv
import random
import sys
from datetime import date, timedelta

SYLLABLES = ["al", "be", "ca", "do", "el", "fa", "jo", "ka", "li", "mü", "na", "ré", "sa", "vi"]
DAYS = [f"{date(2026, 1, 1) + timedelta(days):%d/%m/%Y}" for days in range(365)]
NOTES = ["Thanks, ###name###!", "For ###name###", 'Leave at the "blue" door,\nring twice', ""]
FLAWS = [("qty", 0), ("qty", "two"), ("ordered", "31/02/2026"), ("email", "none given")]


def order(number, pick):
    first, last = ("".join(pick.choices(SYLLABLES, k=3)) for _ in range(2))
    row = {
        "order": number,
        "name": pick.choice([f"{first} {last}", f" {first} {last} ".upper()]),
        "email": f"{first}.{number}@Example.com" if pick.random() < 0.97 else "",
        "country": pick.choices(["DE", "FR", "NO", "US", "XX"], [30, 25, 10, 33, 2])[0],
        "qty": pick.randint(1, 14),
        "price": f"{pick.randint(99, 19999) / 100:.2f}",
        "ordered": pick.choice(DAYS),
        "paid": pick.choice(["yes", "no"]),
        "note": pick.choices(NOTES, [30, 30, 1, 39])[0],
    }
    if pick.random() < 0.004:
        row.update([pick.choice(FLAWS)])
    if pick.random() < 0.0002:
        del row["paid"]
    return row


def main(path, rows):
    pick = random.Random(7)
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(order(0, pick))
        writer.writerows(order(100_001 + row, pick).values() for row in range(int(rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
