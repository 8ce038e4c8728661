"""Run plain Python on records at the speed of a columnar engine."""
