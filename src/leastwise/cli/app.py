"""The top level of the command: its help, its version and its sub-commands."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from leastwise import __version__
from leastwise.notes import LeastwiseError

_HELP = """The linear model by least squares and maximum likelihood.

\b
Examples:
  leastwise fit examples/advertising.csv "sales ~ advertising"
  leastwise fit examples/penguins.csv "body_mass_g ~ species * sex" --json
"""


class _Command(TyperCommand):
    """Refuses a repeated option that holds one value, of which Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)  # First, so that --help is always answered.
        for parameter in given:
            if given.count(parameter) > 1 and not parameter.multiple and not ctx.resilient_parsing:
                name = "/".join([*parameter.opts, *parameter.secondary_opts])
                raise LeastwiseError(f"{name} is given {given.count(parameter)} times. Give it once.")
        return rest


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
        app.command(cls=_Command)(command)
    return app
