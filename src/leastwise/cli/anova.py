"""`leastwise anova`."""

from typing import Annotated, Any

import typer

import leastwise as lw
from leastwise.cli.model_options import FitOptions, Formula, fits_model
from leastwise.cli.options import option
from leastwise.cli.output import Json, notes_not_warned, show_result
from leastwise.cli.reading import DataFile, reads_file
from leastwise.notes import LeastwiseError


@reads_file
@fits_model
def anova(
    file: DataFile,
    formula: Formula,
    *,
    options: FitOptions,
    type: Annotated[int | None, option("1|2|3", "The type of the sums of squares. The default is 1.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Drop each term in turn.")] = False,
    lack_of_fit: Annotated[bool, typer.Option("--lack-of-fit", help="Test against the pure error.")] = False,
    means: Annotated[list[str] | None, option("COLUMN", "Marginal means of a predictor. May be repeated.")] = None,
    pairs: Annotated[list[str] | None, option("COLUMN", "Pairwise differences of marginal means.")] = None,
    by: Annotated[list[str] | None, option("COLUMN", "Means or pairs within each level of this.")] = None,
    at: Annotated[list[str] | None, option("COLUMN=A,B", "A predictor's values for means or pairs.")] = None,
    adjust: Annotated[str | None, option("METHOD", "For pairs: tukey (default), holm, bonferroni, none.")] = None,
    level: Annotated[float | None, option("LEVEL", "Of the intervals of means or pairs. The default is 0.95.")] = None,
    as_json: Json = False,
) -> None:
    """Test a model's terms, or give marginal means and their differences.

    \b
    Examples:
      leastwise anova examples/penguins.csv "body_mass_g ~ species * sex" --type 2
      leastwise anova examples/penguins.csv "body_mass_g ~ species * sex" --pairs species --by sex --json
    """
    from leastwise.inference.comparison import anova as terms

    if (type is not None) + drop + lack_of_fit + bool(means) + bool(pairs) > 1:
        raise LeastwiseError("Choose one of --type, --drop, --lack-of-fit, --means and --pairs.")
    if (adjust is not None and not pairs) or ((by or at or level is not None) and not (means or pairs)):
        raise LeastwiseError("--by, --at and --level go with --means or --pairs, and --adjust with --pairs.")
    with notes_not_warned():
        model = lw.fit(formula, file, **options)._model
    if means or pairs:
        from leastwise.inference.prediction.marginal_means import marginal_means, pairwise

        values = dict(_values(text, model.plan.kinds) for text in at or ())
        level, adjust = 0.95 if level is None else level, adjust or "tukey"
        if pairs:
            title = f"Pairwise differences (adjustment: {adjust})"
            result = pairwise(model, pairs, by or (), values, adjust, level)
        else:
            title, result = "Marginal means", marginal_means(model, means or (), by or (), values, level)
    elif lack_of_fit:
        from leastwise.inference.comparison.lack_of_fit import lack_of_fit as pure_error_test

        title, result = "Lack of fit", pure_error_test(model)
    elif drop:
        title, result = "Dropping each term", terms.drop_terms(model, None)
    else:
        type = 1 if type is None else type
        title, result = f"Analysis of variance, type {type}", terms.anova(model, type)
    show_result(result._replace(notes=[*model.notes, *result.notes]), f"{title}: {formula}", as_json)


def _values(text: str, kinds: Any) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not values:
        raise LeastwiseError(f"--at takes a column and its values, such as age=30,50, not {text!r}.")
    name, items = name.strip(), [item.strip() for item in values.split(",")]
    if kinds.get(name) != "number":
        return name, items
    try:
        return name, [float(item) for item in items]
    except ValueError:
        raise LeastwiseError(f"--at needs numbers for {name!r}, not {values!r}.") from None
