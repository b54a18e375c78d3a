"""Factors with many levels, which are fitted by projecting them out of the other columns."""

from leastwise.engine.absorb.fitting import fit_absorbed
from leastwise.engine.absorb.model import AbsorbedModel

__all__ = ["AbsorbedModel", "fit_absorbed"]
