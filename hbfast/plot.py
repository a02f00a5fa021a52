"""Pictures of models and comparisons. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from hbfast.inspection.pictures import error_against_size, error_against_time, feature_importances, loss_curve, units
from hbfast.inspection.predictions import predicted_against_true, slice_along

__all__ = [
    "error_against_size",
    "error_against_time",
    "feature_importances",
    "loss_curve",
    "predicted_against_true",
    "slice_along",
    "units",
]
