"""Turns specs into a plan, and runs a plan on one chunk. It reads and delivers nothing itself."""
