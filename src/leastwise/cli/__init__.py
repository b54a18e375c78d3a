"""The `leastwise` command."""

import atexit
import gc
import io
import os
import sys
import warnings
from importlib import import_module

from leastwise.notes import LeastwiseError, LeastwiseWarning, printable

COMMANDS = ("fit", "anova", "test", "compare", "predict", "check", "report", "simulate")
"""Each is a function in the module of the same name."""


def main() -> None:
    """Run the command line. A refusal goes to standard error and exits with 2."""
    # Start-up makes a great many objects and no garbage, so collecting then, or at exit, only takes time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    import typer

    from leastwise.cli.app import build_app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    warnings.simplefilter("default", LeastwiseWarning)
    # Loading only the command that is asked for keeps start-up short.
    asked = [name for name in COMMANDS if [name] == sys.argv[1:2]] or COMMANDS
    commands = [getattr(import_module(f"leastwise.cli.{name}"), name) for name in asked]
    try:
        typer.main.get_command(build_app(commands))(prog_name="leastwise")
    except LeastwiseError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
