"""Pictures of networks and comparisons. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from hbfast.inspection.pictures import error_against_size, error_against_time, feature_importances, loss_curve, units

__all__ = ["error_against_size", "error_against_time", "feature_importances", "loss_curve", "units"]
