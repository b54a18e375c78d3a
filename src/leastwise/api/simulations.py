"""What `leastwise.simulate` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from leastwise.data.output import Frame, frame
from leastwise.fitted.named import Named
from leastwise.fitted.summarised import Summarised
from leastwise.inference.teaching.simulation import Experiment
from leastwise.inference.teaching.trial import METHODS, Trial
from leastwise.notes import Note
from leastwise.report.as_json import for_json
from leastwise.report.simulation import simulation_report, trial_report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from leastwise.report.table import Document


Run = TypeVar("Run", Experiment, Trial)


class _Samples(Summarised, Generic[Run]):
    def __init__(self, run: Run, design: str, notes: tuple[Note, ...], pandas: bool) -> None:
        self._run: Run = run
        self._design, self._pandas, self.notes = design, pandas, notes

    def _frame(self, rows: list[Any]) -> Frame:
        return frame({name: [getattr(row, name) for row in rows] for name in rows[0]._fields}, pandas=self._pandas)

    def _column(self, name: str | None) -> int:
        """Of a coefficient, and by default of the last."""
        run = self._run
        return len(run.names) - 1 if name is None else Named(tuple(run.names), run.beta).position(str(name))

    def _settings(self) -> dict[str, Any]:
        run = self._run
        return {"design": self._design, "n": run.n, "beta": dict(zip(run.names, run.beta, strict=True))}


class Simulation(_Samples[Experiment]):
    """What `leastwise.simulate` found. It prints as tables, and keeps every sample's estimates."""

    def table(self) -> Frame:
        """``topic, quantity, simulated, mc_error, theory``. Coverage and size in theory are those of normal errors."""
        return self._frame(self._run.comparisons)

    def efficiency(self) -> Frame:
        """Each estimate's variance as the design is repeated: ``n, term, variance, mc_error, theory, bound``."""
        return self._frame(self._run.efficiency)

    def draws(self) -> Frame:
        """A row for each sample: the coefficients, ``sigma2``, ``sigma2_ml``, ``F``, ``Wald``, ``LR`` and ``score``."""
        run = self._run
        columns = {name: run.estimates(column) for column, name in enumerate(run.names)}
        others = {"sigma2": run.variances(run.df_resid), "sigma2_ml": run.variances(run.n)} | run.statistics
        for name, values in others.items():
            while name in columns:
                name += "_"
            columns[name] = values.copy()
        return frame(columns, pandas=self._pandas)

    def summary(self) -> Document:
        """The tables, which render as text, Markdown, HTML or LaTeX."""
        return simulation_report(self._run, self._design, self.notes)

    def plot(self, name: str | None = None, *, axes: Any = None) -> list[Axes]:
        """Plot four panels: a coefficient (the last, unless named), the variances, the tests' sizes and the bound."""
        from leastwise.report.plots.likelihood import plot_simulation

        return plot_simulation(self._run, self._column(name), axes)

    def to_dict(self) -> dict[str, Any]:
        """The settings and both tables as plain values, ready for JSON: NaN is None."""
        run = self._run
        members = {
            **self._settings(),
            "sigma": run.sigma,
            "distribution": run.errors.name,
            "replicates": len(run.rss),
            "level": run.level,
            "table": [row._asdict() for row in run.comparisons],
            "efficiency": [row._asdict() for row in run.efficiency],
            "notes": self.notes,
        }
        return for_json(members)  # type: ignore[no-any-return]


class Contest(_Samples[Trial]):
    """Maximum likelihood against least squares on the same simulated samples. It prints as tables."""

    def table(self) -> Frame:
        """``term, method, truth, mean, mc_error, rmse, coverage``. The methods are ``ml`` and ``least_squares``."""
        return self._frame(self._run.outcomes)

    def efficiency(self) -> Frame:
        """``term, efficiency, mc_error``: the mean squared error of least squares over that of ML."""
        return self._frame(self._run.gains)

    def draws(self) -> Frame:
        """A row for each sample, with the columns ``ml:TERM`` and ``least_squares:TERM``."""
        run = self._run
        columns = {
            f"{method}:{name}": run.estimates[i, j].copy()
            for i, method in enumerate(METHODS)
            for j, name in enumerate(run.names)
        }
        return frame(columns, pandas=self._pandas)

    def summary(self) -> Document:
        """The tables, which render as text, Markdown, HTML or LaTeX."""
        return trial_report(self._run, self._design)

    def plot(self, name: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot both methods' estimates of a coefficient (the last, unless named)."""
        from leastwise.report.plots.likelihood import plot_trial

        return plot_trial(self._run, self._column(name), ax)

    def to_dict(self) -> dict[str, Any]:
        """The settings and both tables as plain values, ready for JSON: NaN is None."""
        run = self._run
        members = {
            **self._settings(),
            "errors": repr(run.law.errors),
            "error_parameters": run.law.description,
            "replicates": run.estimates.shape[-1],
            "level": run.level,
            "table": [row._asdict() for row in run.outcomes],
            "efficiency": [row._asdict() for row in run.gains],
            "notes": self.notes,
        }
        return for_json(members)  # type: ignore[no-any-return]
