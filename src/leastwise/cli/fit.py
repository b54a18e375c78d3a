"""`leastwise fit`."""

from contextlib import nullcontext
from typing import Annotated, Any

import typer

import leastwise as lw
from leastwise.cli.model_options import FitOptions, Formula, fits_model
from leastwise.cli.output import Json, Level, notes_not_warned, show, show_json
from leastwise.cli.reading import DataFile, reads_file

_WITH_GROUPS = ("weights", "counts", "vcov")


@reads_file
@fits_model
def fit(
    file: DataFile,
    formula: Formula,
    *,
    options: FitOptions,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Fit each group on its own. May be repeated.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Work a small fit through step by step.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print the summary or the steps as LaTeX.")] = False,
    save: Annotated[str | None, typer.Option(metavar="FILE", help="Save the model, for `leastwise predict`.")] = None,
    level: Level = 0.95,
    as_json: Json = False,
) -> None:
    """Fit a linear model and print its summary.

    \b
    Examples:
      leastwise fit examples/advertising.csv "sales ~ advertising"
      leastwise fit examples/advertising.csv "sales ~ advertising" --explain
      leastwise fit examples/penguins.csv "log(body_mass_g) ~ species * sex" --vcov HC3 --json
      leastwise fit examples/penguins.csv "body_mass_g ~ flipper_length_mm" --by species
      leastwise fit "sales/*.parquet" "revenue ~ price + region" --save model.json
    """
    if as_json and (explain or latex):
        raise lw.LeastwiseError("--json does not go with --explain or --latex. Leave one out.")
    if by:
        for name, given in {"save": save, "explain": explain, **options}.items():
            if given and name not in _WITH_GROUPS:
                raise lw.LeastwiseError(
                    f"--by does not go with --{name.replace('client', 'scheduler')}. Leave one out."
                )
    if save is not None:
        file.require_not_overwritten(save)
    with nullcontext() if explain else notes_not_warned():
        model: Any = lw.fit_groups(formula, file, by=by, **options) if by else lw.fit(formula, file, **options)
    result = model.to_dict(level=level) if as_json else model.explain() if explain else model.summary(level=level)
    if save is not None:
        model.save(save)
    if as_json:
        show_json(result)
    elif latex:
        print(result.latex(), flush=True)
    else:
        show(result)
