"""`leastwise fit`."""

import warnings

import leastwise as lw
from leastwise.cli.model_options import FitOptions, Formula, fits_model
from leastwise.cli.output import Json, Level, show, show_json
from leastwise.cli.reading import DataFile, reads_file


@reads_file
@fits_model
def fit(
    file: DataFile, formula: Formula, *, options: FitOptions, level: Level = 0.95, as_json: Json = False
) -> None:
    """Fit a linear model and print its summary.

    \b
    Examples:
      leastwise fit examples/advertising.csv "sales ~ advertising"
      leastwise fit examples/penguins.csv "log(body_mass_g) ~ species * sex" --json
    """
    with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):  # The output has the notes.
        model = lw.fit(formula, file, **options)
    if as_json:
        show_json(model.to_dict(level=level))
    else:
        show(model.summary(level=level))
