"""The flat task as a loop over Mimesis: `python -m benchmarks.generation_loop ROWS TARGET`.

The target is a CSV file, or a Postgres database with the table `loop`.
"""

import csv
import sys
from datetime import date, timedelta

from mimesis import Address, Person
from mimesis.random import Random

rows, target = int(sys.argv[1]), sys.argv[2]
name, city, random = Person(seed=1).full_name, Address(seed=2).city, Random(3)
first_day, statuses = date(2020, 1, 1), ["open", "closed", "pending", "suspended"]

records = (
    (
        f"ACC{random.randrange(10**8):08}",
        name(),
        city(),
        round(random.uniform(1, 10_000), 2),
        first_day + timedelta(random.randrange(1827)),
        random.choice(statuses),
    )
    for _ in range(rows)
)

if target.startswith("postgresql://"):
    import psycopg

    with psycopg.connect(target) as link, link.cursor().copy("COPY loop FROM STDIN") as copy:
        for record in records:
            copy.write_row(record)
else:
    with open(target, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["account", "name", "city", "amount", "opened", "status"])
        writer.writerows(records)
