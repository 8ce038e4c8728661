"""Servers for tests and benchmarks, each on a free loopback port and with its own folder.

`servers` has them as context managers, and `fixtures` as session fixtures of the same names.
"""
