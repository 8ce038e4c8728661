"""The group of commands, and the one place where errors become messages and exit statuses."""

from __future__ import annotations

import gc
import os
import signal
import sys
from importlib import import_module
from typing import cast

import click

COMMANDS = (
    "run",
    "state",
    "cache",
    "check",
    "explain",
    "preview",
    "test",
    "draft",
    "generate",
    "transform",
    "describe",
    "completion",
    "design",
    "serve",
    "device",
)
"""The commands. Each is `command` in the module of that name."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return cast(click.Command, import_module(f"rowlift.cli.{cmd_name}").command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands with whole sentences, which Click would cut short to fit one line."""
        commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, it.get_short_help_str(200)) for name, it in commands.items() if it]
            )

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("interrupted; no output file was replaced", err=True)
            ctx.exit(1)
        except BrokenPipeError:
            # The reader closed the pipe, as `head` does. Redirect, or Python would complain on
            # exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(1)
        except Exception as error:
            from rowlift.cli.terminal import complain
            from rowlift.model.errors import RowliftError

            if not isinstance(error, RowliftError):
                raise
            complain(error)
            ctx.exit(error.status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rowlift")
def rowlift() -> None:
    """Run plain Python on records at the speed of a columnar engine, and account for every one."""


def main() -> None:
    # Start-up allocates much and frees little.
    gc.set_threshold(50_000)
    # pyarrow imports NumPy, which would start a pool of threads that nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pyarrow's own allocator holds on to several times the memory that is in use.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        rowlift(prog_name="rowlift")
    finally:
        gc.freeze()
