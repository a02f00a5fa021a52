"""Pictures of networks and of comparisons."""

from typing import Any

import numpy as np

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import Ellipse
    from matplotlib.ticker import LogLocator
    from matplotlib.transforms import Affine2D
except ImportError as error:
    raise ImportError("Pictures need Matplotlib: pip install matplotlib, or hbfast's extra [plot].") from error

from hbfast.embed import require_network
from hbfast.estimators.features import numbered_names
from hbfast.inspection.comparison import PLAIN, Comparison
from hbfast.kernels.bases import grows, half_height
from hbfast.network.inputs import as_array, as_rows
from hbfast.network.model import Network
from hbfast.network.parameters import Parameters
from hbfast.training.layers import with_units_from_top
from hbfast.training.plan import LIKE_HIDDEN

MAX_POINTS, WEIGHED_POINTS = 20_000, 1000
LIGHT_COLOURS = "coolwarm"  # on all of which black outlines show
CLEAR_UNITS = 40  # more outlines are drawn fainter


def units(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    features: tuple[int | str, int | str] = (0, 1),
    max_units: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw units as ellipses over the rows, in the plane of two features and in their own units.

    An ellipse is where the unit falls to half, with the other features at its centre. A basis that grows has none.
    Of a network with hidden layers, the first is drawn, since only its units lie among the features. They grow, and
    an ellipse is where one has doubled.

    Parameters
    ----------
    model : estimator or Network
        Fitted.
    X : array-like of shape (n_samples, n_features), default=None
        Rows to draw as dots.
    y : array-like of shape (n_samples,), default=None
        Their targets or labels, shown as colours with a colour bar.
    features : pair of int or str, default=(0, 1)
        The two axes, by number or name, among the network's features. A table's numeric columns keep their names.
    max_units : int, default=40
        Of a larger network, only those that add most to the outputs are outlined, and the others are dots.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> hbfast.plot.units(hbfast.RBFRegressor(8).fit(X, y), X, y).figure.savefig("units.png")
    """
    network, ax = require_network(getattr(model, "network_", model)), axes_or_new(ax)
    if hidden := network.hidden:
        network = _first_layer(network)
        ax.set_title("the first hidden layer")
    names: Any = list(network.feature_names or numbered_names(network.n_features))
    pair: list[Any] = [names.index(feature) if feature in names else feature for feature in features]
    if len(set(pair)) != 2 or not all(isinstance(each, int | np.integer) and 0 <= each < len(names) for each in pair):
        raise ValueError(f"features must be two different names or numbers among {names}, not {features!r}.")
    transform = network.input_transform if network.input_transform.ndim == 2 else np.diag(network.input_transform)
    # Rows are brought to one size first, or the inverse would take a feature in large units for noise.
    sizes = np.linalg.norm(transform, axis=1).clip(min=1e-300)
    rows = places = network.centers @ np.linalg.pinv(transform / sizes[:, None]) / sizes + network.input_offset
    if X is not None:
        rows = model.encode(X) if hasattr(model, "encode") else as_rows(X, network.n_features, network.feature_names)
        if not len(rows) or (y is not None and len(y) != len(rows)):
            raise ValueError(f"X must have rows, and any y as many, but X has {len(rows)}.")
        _draw_rows(ax, rows, y, pair)
    # A large weight may be on a speck, or far from the rows.
    contributions = network.activations(rows[some_rows(len(rows))[:WEIGHED_POINTS]]).std(axis=0) + 1e-12
    shown, others = np.split(
        np.argsort(-contributions * np.abs(network.weights).max(axis=1), kind="stable"), [max_units]
    )
    centers, points = places[shown][:, pair], rows[some_rows(len(rows))][:, pair].astype(float)

    # Shapes are worked out with each axis scaled to its span, where "much longer than the picture" has a meaning.
    span = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1 / sizes[pair].clip(min=1e-12))
    in_plane = span[:, None] * transform[pair]
    curvatures, directions = np.linalg.eigh(in_plane @ network.metric_matrices[shown] @ in_plane.T)
    diameters = 2 * np.sqrt(half_height(network.basis) / curvatures.clip(min=1e-300)).clip(max=100)
    angles = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))
    ellipses = [
        Ellipse(center, *size, angle=angle)
        for center, size, angle in zip(centers / span, diameters, angles, strict=True)
    ]
    fading = min(1, np.sqrt(CLEAR_UNITS / max(len(shown), 1)))
    outlines = PatchCollection(ellipses, facecolors="none", edgecolors="black", linewidths=0.7, alpha=0.6 * fading)
    outlines.set_transform(Affine2D().scale(*span) + ax.transData)
    if hidden or not grows(network.basis):
        ax.add_collection(outlines, autolim=False)
    ax.plot(centers[:, 0], centers[:, 1], "+", color="black", markersize=3, markeredgewidth=0.7)
    if len(others):
        ax.plot(*places[others][:, pair].T, ".", color="black", markersize=2, markeredgewidth=0, alpha=0.6)
        whose = f" in {ax.get_title()}" if hidden else ""
        ax.set_title(f"{network.n_units:,} units{whose}, the strongest {len(shown):,} outlined")
    low, high = points.min(axis=0) - 0.03 * span, points.max(axis=0) + 0.03 * span
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_xlabel(names[pair[0]], parse_math=False)
    ax.set_ylabel(names[pair[1]], parse_math=False)
    return ax


def _first_layer(network: Network) -> Network:
    """As a network of its own, whose units all have a weight of about 1."""
    first = network.hidden[0].ungrouped()
    alone = Parameters.without_units(np.zeros(1), np.ones((len(first.factors), 1)), (first,))
    kept = {name: getattr(network, name) for name in ("input_offset", "input_transform", "feature_names")}
    metric, basis = LIKE_HIDDEN
    return Network(*with_units_from_top(alone, 1, "float64")[:3], metric=metric, basis=basis, **kept)


def _draw_rows(ax: Axes, rows: np.ndarray, y: Any, pair: list[int]) -> None:
    some = some_rows(len(rows))
    across, up = rows[some][:, pair].T
    dots: dict[str, Any] = {"s": dot_size(len(some)), "linewidths": 0, "alpha": 0.7}
    if y is None:
        ax.scatter(across, up, c="0.7", **dots)
        return
    colours, labels = as_array(y)[some].reshape(len(some), -1)[:, 0], None
    dots["cmap"] = LIGHT_COLOURS
    if colours.dtype.kind not in "fiu":
        labels, colours = np.unique(colours, return_inverse=True)
        dots |= {"cmap": pyplot.get_cmap(LIGHT_COLOURS, len(labels)), "vmin": -0.5, "vmax": len(labels) - 0.5}
    bar = ax.figure.colorbar(ax.scatter(across, up, c=colours, **dots), ax=ax)
    bar.set_label(str(getattr(y, "name", None) or "y"), parse_math=False)
    if labels is not None:
        bar.set_ticks(range(len(labels)), labels=list(map(str, labels)), parse_math=False)


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training loss, and the loss on any held-out rows.

    Parameters
    ----------
    model : HyperBFRegressor or HyperBFClassifier
        Fitted.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> hbfast.plot.loss_curve(hbfast.HyperBFRegressor(8, metric="diag").fit(X, y)).figure.savefig("loss.png")
    """
    losses, ax = _fitted(model, "loss_curve_"), axes_or_new(ax)
    progress, held_out = model.validation_curve_.T
    steps = np.linspace(0, 100, len(losses) + 1)[1:]
    ax.plot(steps, losses, marker="." if len(losses) < 20 else None, label="training rows, over the final fit")
    if len(held_out):
        ax.plot(100 * progress, held_out, marker="o", label="held-out rows, over the whole fit")
        ax.legend()
    ax.set(xlabel="progress (%)", ylabel="loss", yscale="log" if min([*losses, *held_out]) > 0 else "linear")
    return ax


def feature_importances(model: Any, *, max_features: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the most important features as bars.

    Parameters
    ----------
    model : estimator
        Fitted.
    max_features : int, default=20
        How many to show.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> hbfast.plot.feature_importances(hbfast.RBFRegressor(8).fit(X, y)).figure.savefig("features.png")
    """
    importances, ax = _fitted(model, "feature_importances_"), axes_or_new(ax)
    order, names = np.argsort(importances)[-max_features:], model._column_names()
    ax.barh(range(len(order)), importances[order])
    ax.set_yticks(range(len(order)), [names[feature] for feature in order], parse_math=False)
    ax.set(xlabel="share of the output's change")
    return ax


def error_against_size(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw test error against the number of parameters, one line per kind of model.

    Parameters
    ----------
    comparison : Comparison
        From `hbfast.compare`.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> comparison = hbfast.compare(X, y, n_units=[4], metrics=["diag"])
    >>> hbfast.plot.error_against_size(comparison).figure.savefig("size.png")
    """
    return _error_against(comparison, "n_parameters", "parameters", axes_or_new(ax))


def error_against_time(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw test error against the time to fit, one line per kind of model.

    Parameters
    ----------
    comparison : Comparison
        From `hbfast.compare`.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The one drawn on.

    Examples
    --------
    >>> comparison = hbfast.compare(X, y, n_units=[4], metrics=["diag"])
    >>> hbfast.plot.error_against_time(comparison).figure.savefig("time.png")
    """
    return _error_against(comparison, "fit_seconds", "seconds to fit", axes_or_new(ax))


def _error_against(comparison: Comparison, field: str, label: str, ax: Axes) -> Axes:
    for number, name in enumerate(dict.fromkeys(entry.model for entry in comparison)):
        entries = [entry for entry in comparison if entry.model == name]
        entries.sort(key=lambda entry: getattr(entry, field) or 0)
        places, errors = [getattr(entry, field) for entry in entries], [entry.test_error for entry in entries]
        colour = "black" if name == PLAIN else f"C{number - 1}"
        if places[0] is None:
            ax.axhline(errors[0], linestyle="--", color=colour, label=name)
        else:
            ax.plot(places, errors, marker="o", markersize=4, color=colour, label=name)
    errors = [entry.test_error for entry in comparison]
    ax.set(xlabel=label, ylabel=f"test {comparison.measure}", xscale="log")
    ax.set_yscale("log" if 0 < 20 * min(errors) < max(errors) else "linear")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def some_rows(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, MAX_POINTS), replace=False)


def dot_size(n_dots: int) -> float:
    return min(20, 60_000 / n_dots)


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _fitted(model: Any, attribute: str) -> Any:
    if not hasattr(model, attribute):
        raise ValueError(f"This {type(model).__name__} has no {attribute}. Pass a fitted estimator that has.")
    return getattr(model, attribute)
