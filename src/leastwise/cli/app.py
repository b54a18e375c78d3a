"""The top level of the command: its help, its version and its sub-commands."""

from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from leastwise import __version__

_HELP = """The linear model by least squares and maximum likelihood.

\b
Examples:
  leastwise fit examples/advertising.csv "sales ~ advertising"
  leastwise fit examples/penguins.csv "body_mass_g ~ species * sex" --json
"""


def _show_version(asked: bool) -> None:
    if asked:
        print(f"leastwise {__version__}")
        raise typer.Exit


def build_app(commands: Iterable[Callable[..., None]]) -> typer.Typer:
    # Plain help, because a formula's brackets and stars would be read as markup.
    app = typer.Typer(help=_HELP, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        pass

    for command in commands:
        app.command()(command)
    return app
