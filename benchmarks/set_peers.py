"""The work of `benchmarks.sets` in Polars, by `map_elements` or by hand, and in a loop."""

import csv
import sys
import warnings
from operator import itemgetter


def country(value, row):
    return value.strip().upper()


def total(value, row):
    amount = row["price"] * row["quantity"]
    return amount * 0.9 if row["quantity"] > 5 else amount


def with_polars(job, source, other, target, *, by_hand):
    import polars as pl

    warnings.simplefilter("ignore", pl.exceptions.PolarsInefficientMapWarning)
    amount, quantity = pl.col("price") * pl.col("quantity"), pl.col("quantity")
    if by_hand:
        lands = pl.col("country").str.strip_chars().str.to_uppercase()
        totals = pl.when(quantity > 5).then(amount * 0.9).otherwise(amount)
    else:
        lands = pl.col("country").map_elements(lambda it: country(it, None), pl.String)
        totals = pl.struct("price", "quantity").map_elements(lambda it: total(None, it), pl.Float64)
    frame = pl.scan_csv(source).with_columns(country=lands, total=totals)
    if job == "join":
        frame = frame.join(pl.scan_csv(other), "customer", maintain_order="left")
    elif job == "sort":
        frame = frame.sort("total", descending=True, maintain_order=True)
    else:
        frame = frame.group_by(job, maintain_order=True).agg(
            orders=pl.len(), revenue=pl.col("total").sum(), country=pl.col("country").max()
        )
    frame.sink_csv(target)


def _rows(reader):
    for row in reader:
        price, quantity = float(row[5]), int(row[6])
        row[4] = row[4].strip().upper()
        row.append(price * quantity * 0.9 if quantity > 5 else price * quantity)
        yield row


def with_loop(job, source, other, target):
    with open(source, newline="") as given, open(target, "w", newline="") as out:
        reader, writer = csv.reader(given), csv.writer(out, lineterminator="\n")
        header, rows = [*next(reader), "total"], _rows(reader)
        if job == "join":
            with open(other, newline="") as file:
                theirs = {row[0]: row[1:] for row in csv.reader(file)}
            writer.writerow(header + theirs["customer"])
            writer.writerows(row + theirs[row[3]] for row in rows)
        elif job == "sort":
            writer.writerow(header)
            writer.writerows(sorted(rows, key=itemgetter(7), reverse=True))
        else:
            groups, at = {}, header.index(job)
            for row in rows:
                if group := groups.get(row[at]):
                    group[1] += 1
                    group[2] += row[7]
                    group[3] = row[4] if row[4] > group[3] else group[3]
                else:
                    groups[row[at]] = [row[at], 1, row[7], row[4]]
            writer.writerow([job, "orders", "revenue", "country"])
            writer.writerows(groups.values())


if __name__ == "__main__":
    tool, *arguments = sys.argv[1:]
    if tool == "loop":
        import gc

        gc.disable()
        with_loop(*arguments)
    else:
        with_polars(*arguments, by_hand=tool == "by_hand")
