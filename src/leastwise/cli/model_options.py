"""The options that say which model to fit, for every command that fits one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeAlias

import typer

FitOptions: TypeAlias = dict[str, Any]
"""Keyword arguments for `leastwise.fit`."""

Formula = Annotated[str, typer.Argument(help='Such as "y ~ x + group", in quotes.', show_default=False)]


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


_OPTIONS: dict[str, Any] = {
    "weights": Annotated[str | None, _option("COLUMN", "Precision weights: a row's variance is σ²/w.")],
    "counts": Annotated[str | None, _option("COLUMN", "Frequency weights: how often each row occurs.")],
    "vcov": Annotated[
        str | None, _option("KIND", "classical, HC0 to HC3, HAC; with clusters CR0 to CR2, jackknife.")
    ],
    "lags": Annotated[int | None, _option("N", "The number of lags for --vcov HAC.")],
    "cluster": Annotated[
        list[str] | None, _option("COLUMN", "Cluster the errors. Give it twice for two ways.")
    ],
    "absorb": Annotated[
        list[str] | None, _option("COLUMN", "A factor to fit but not list. May be repeated.")
    ],
    "errors": Annotated[
        str | None, _option("MODEL", "The error model, such as StudentT or 'AR1(year, by=firm)'.")
    ],
    "scheduler": Annotated[
        str | None, _option("ADDRESS", "Run the passes on this Dask scheduler's cluster.")
    ],
}


def fits_model(command: Callable[..., None]) -> Callable[..., None]:
    """Add the model's options to a command, and hand them to it as its parameter ``options: FitOptions``."""
    signature = inspect.signature(command, eval_str=True)
    own = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _OPTIONS.items()
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        options = {name: value for name in _OPTIONS if (value := arguments.pop(name)) not in (None, [])}
        if "errors" in options:
            from leastwise.error_models.text import parse_error_model

            options["errors"] = parse_error_model(options["errors"])
        if "scheduler" not in options:
            command(options=options, **arguments)
            return
        from leastwise.engine.cluster import connect

        with connect(options.pop("scheduler")) as client:
            command(options=options | {"client": client}, **arguments)

    extended = signature.replace(parameters=[*own, *added])
    run.__signature__ = extended  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in extended.parameters.items()}
    return run
