"""The `rowlift` command. Each subcommand imports what it needs only when it runs."""

from rowlift.cli.main import main

__all__ = ["main"]
