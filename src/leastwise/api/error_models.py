"""The error models, and the Box-Cox power."""

from leastwise.api.boxcox import boxcox
from leastwise.error_models.correlated.kinds import AR1, Exchangeable, KnownCovariance
from leastwise.error_models.laplace import Laplace
from leastwise.error_models.location_scale.kinds import Normal, StudentT

__all__ = ["AR1", "Exchangeable", "KnownCovariance", "Laplace", "Normal", "StudentT", "boxcox"]
