"""Pictures of what a regressor predicts, and how sure it is."""

from typing import Any

import numpy as np

from hbfast.data.tables.columns import CATEGORY, NUMBER, Coded
from hbfast.estimators.regressor import Regressor
from hbfast.inspection.pictures import Axes, axes_or_new, dot_size, some_rows
from hbfast.network.inputs import as_columns, as_numbers, require_finite

N_STEPS, MARGIN = 300, 0.1  # along a slice; and the share of the range by which it runs on, for the band to open


def slice_along(
    model: Any,
    feature: int | str,
    X: Any = None,
    y: Any = None,
    *,
    at: Any = None,
    coverage: float = 0.9,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction along one feature with the others held, in its band if the model has error bars.

    Parameters
    ----------
    model : HyperBFRegressor or RBFRegressor
        Fitted.
    feature : int or str
        A numeric column of X, by number or name.
    X : table or array-like of shape (n_samples, n_features), default=None
        Rows that give the range, and the others' typical values. None takes those of training; a table must be given.
    y : array-like, default=None
        With X, targets to draw as dots, wherever their other features lie.
    at : table or array-like of shape (1, n_features), default=None
        The row that the slice passes through. None is each column's median or commonest level.
    coverage : float, default=0.9
        Of the band.
    output : int, default=0
        Which of several to draw.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> hbfast.plot.slice_along(hbfast.RBFRegressor().fit(X, y), 0, X, y).figure.savefig("slice.png")
    """
    _require_output(model, output)
    if model.encoder_ and model.encoder_.projection:
        raise ValueError("A model of a sparse matrix has no slices to draw. Fit it on X.toarray().")
    columns, network = model._columns(), model.network_
    names: list[Any] = [column.name for column in columns]
    place: Any = names.index(feature) if feature in names else feature
    if place not in range(len(names)) or columns[place].kind != NUMBER:
        raise ValueError(f"feature must be the name or number of a numeric column among {names}, not {feature!r}.")
    if X is not None:
        values = model._fitted_queries(X)[:].astype(float)
    elif model.encoder_ or network.input_ranges is None or y is not None:
        raise ValueError("X is needed to show the columns' ranges, and to place any y. Pass the training rows.")
    else:
        values = np.vstack([*network.input_ranges.T, network.input_offset])
    through = _typical_row(values, columns) if at is None else model._fitted_queries(at)[:1]
    low, high = np.nanmin(values[:, place]), np.nanmax(values[:, place])
    line = np.tile(np.asarray(through, float), (N_STEPS, 1))
    line[:, place] = steps = np.linspace(low - MARGIN * (high - low), high + MARGIN * (high - low), N_STEPS)

    ax = axes_or_new(ax)
    if y is not None:
        some = some_rows(len(values))
        ax.scatter(values[some, place], _targets(y, len(values), output)[some], s=dot_size(len(some)), c="0.6", lw=0)
    (curve,) = ax.plot(steps, as_columns(model.predict(Coded(line, columns)))[:, output], label="prediction")
    if model.error_bars_ is not None:
        ends = model.predict_interval(Coded(line, columns), coverage).reshape(N_STEPS, -1, 2)[:, output]
        ax.fill_between(
            steps, *ends.T, color=curve.get_color(), alpha=0.25, lw=0, label=f"{100 * coverage:g}% interval"
        )
    ax.set_xlabel(names[place], parse_math=False)
    ax.set_ylabel(_target_name(model, output), parse_math=False)
    ax.legend()
    return ax


def predicted_against_true(model: Any, X: Any, y: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """Draw each row's prediction against its target, beside the line on which they are equal.

    Parameters
    ----------
    model : HyperBFRegressor or RBFRegressor
        Fitted.
    X : table or array-like of shape (n_samples, n_features)
        Rows that it was not trained on show its real error.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their targets.
    output : int, default=0
        Which of several to draw.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> model = hbfast.RBFRegressor().fit(X[:100], y[:100])
    >>> hbfast.plot.predicted_against_true(model, X[100:], y[100:]).figure.savefig("parity.png")
    """
    _require_output(model, output)
    predicted = as_columns(model.predict(X))[:, output]
    true, some, ax = _targets(y, len(predicted), output), some_rows(len(predicted)), axes_or_new(ax)
    ax.scatter(true[some], predicted[some], s=dot_size(len(some)), linewidths=0, alpha=0.6)
    ax.axline((true[0], true[0]), slope=1, color="black", linewidth=0.8)
    ax.set_xlabel(f"true {_target_name(model, output)}", parse_math=False)
    ax.set_ylabel(f"predicted {_target_name(model, output)}", parse_math=False)
    ax.set(title=f"RMSE {np.sqrt(np.mean((predicted - true) ** 2)):.3g} on {len(true):,} rows", aspect="equal")
    return ax


def _require_output(model: Any, output: int) -> None:
    if not (isinstance(model, Regressor) and hasattr(model, "network_")):
        raise ValueError(f"This picture needs a fitted regressor, which this {type(model).__name__} is not.")
    if output not in range(model.network_.n_outputs):
        raise ValueError(f"output must be from 0 to {model.network_.n_outputs - 1}, not {output!r}.")


def _typical_row(values: np.ndarray, columns: Any) -> np.ndarray:
    row = np.full(len(columns), np.nan)
    for place, column in enumerate(columns):
        if len(known := values[:, place][~np.isnan(values[:, place])]):
            row[place] = np.bincount(known.astype(int)).argmax() if column.kind == CATEGORY else np.median(known)
    return row


def _targets(y: Any, n_rows: int, output: int) -> np.ndarray:
    targets = as_columns(as_numbers(y, "y"))
    if len(targets) != n_rows or not n_rows or output >= targets.shape[1]:
        raise ValueError(f"y must have the targets of X's {n_rows} rows, but has the shape {np.shape(y)}.")
    require_finite(targets, "y")
    return targets[:, output]


def _target_name(model: Any, output: int) -> str:
    if hasattr(model, "target_names_"):
        return model.target_names_[output]
    return f"y[{output}]" if model.y_ndim_ == 2 else "y"
