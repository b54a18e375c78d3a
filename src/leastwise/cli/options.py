"""How options are declared, and how a decorator gives the same ones to several commands."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def declared(
    run: Callable[..., None], own: Iterable[inspect.Parameter], shared: Mapping[str, Any]
) -> Callable[..., None]:
    """`run`, with the signature that Typer reads: the command's `own` parameters, then the `shared` annotations."""
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in shared.items()
    ]
    parameters = [*own, *added]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def taken_from(arguments: dict[str, Any], shared: Iterable[str]) -> dict[str, Any]:
    """Remove the shared options from a command's arguments, and return those that were given."""
    return {name: value for name in shared if (value := arguments.pop(name)) not in (None, [])}
