"""Times rowlift beside other tools on seeded inputs. Run `python -m benchmarks --help`."""
