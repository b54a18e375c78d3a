"""What `leastwise.simulate` returns for an error model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from leastwise.data.output import Frame, frame
from leastwise.fitted.members import for_json
from leastwise.fitted.named import Named
from leastwise.inference.teaching.trial import METHODS, Trial
from leastwise.report.simulation import trial_report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from leastwise.report.table import Document


class Contest:
    """Maximum likelihood against least squares on the same simulated samples. It prints as tables."""

    def __init__(self, run: Trial, design: str, pandas: bool) -> None:
        self._run, self._design, self._pandas = run, design, pandas
        self.notes = run.notes

    def _frame(self, rows: list[Any]) -> Frame:
        return frame({name: [getattr(row, name) for row in rows] for name in rows[0]._fields}, pandas=self._pandas)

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

        run = self._run
        column = len(run.names) - 1 if name is None else Named(tuple(run.names), run.beta).position(str(name))
        return plot_trial(run, column, ax)

    def to_dict(self) -> dict[str, Any]:
        """The settings and both tables as plain values, ready for JSON: NaN is None."""
        run = self._run
        members = {
            "design": self._design,
            "n": run.n,
            "beta": dict(zip(run.names, run.beta, strict=True)),
            "errors": repr(run.law.errors),
            "error_parameters": run.law.description,
            "replicates": run.estimates.shape[-1],
            "level": run.level,
            "table": [row._asdict() for row in run.outcomes],
            "efficiency": [row._asdict() for row in run.gains],
            "notes": [{"code": n.code, "message": n.message, "remedy": n.remedy} for n in self.notes],
        }
        return for_json(members)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
