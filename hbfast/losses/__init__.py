"""One class for each loss. Its vectorised twin, of the same name, is in `kernels/cython/losses.pxi`."""

from hbfast.losses.base import Loss
from hbfast.losses.classification import CrossEntropy
from hbfast.losses.regression import Huber, Poisson, Quantile, SquaredError

LOSSES: dict[str, type[Loss]] = {kind.name: kind for kind in (SquaredError, Huber, Poisson, Quantile, CrossEntropy)}

__all__ = ["LOSSES", "CrossEntropy", "Huber", "Loss", "Poisson", "Quantile", "SquaredError"]
