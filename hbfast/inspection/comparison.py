"""Does HyperBF beat plain RBF on this data? Both are fitted over a ladder of sizes, on one split."""

import time
import timeit
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm.auto import tqdm

from hbfast.data.dataset import Dataset
from hbfast.data.labels import as_labels, require_classes
from hbfast.data.tables.cells import is_categorical, is_frame
from hbfast.data.tables.choice import encoded, with_flags_for_levels
from hbfast.data.tables.columns import Coded
from hbfast.estimators.features import read_table
from hbfast.estimators.hyperbf import HyperBFClassifier, HyperBFRegressor
from hbfast.estimators.rbf import RBFClassifier, RBFRegressor
from hbfast.network import inputs
from hbfast.network.metrics import metric_named
from hbfast.validation.splits import rows_to_hold_out
from hbfast.wording import counted, readable

PLAIN = "plain RBF"
CLASSIC: dict[str, Any] = {"basis": "gaussian", "linear": False}
# Unless n_units asks for more. A softmax costs many solves, so classifiers stop sooner.
MAX_PLAIN_UNITS, MAX_PLAIN_CLASSIFIER_UNITS = 2048, 1024
MIN_ROWS = 10
LUCK, N_TOSSES = 0.05, 1000


@dataclass(frozen=True)
class Entry:
    """One fitted model in a `Comparison`.

    Attributes
    ----------
    model : str
        Its kind.
    n_units, n_parameters : int or None
        None for another library's model.
    test_error, fit_seconds, predict_microseconds : float
        The last is per row.
    plain_error_at_equal_units, plain_error_at_equal_parameters : float or None
        For a HyperBF model, where such a plain one was fitted.
    plain_units_to_match : int or None
        For a HyperBF model, the fewest plain units tried whose error is no greater.
    """

    model: str
    n_units: int | None
    n_parameters: int | None
    test_error: float
    fit_seconds: float
    predict_microseconds: float
    plain_error_at_equal_units: float | None = None
    plain_error_at_equal_parameters: float | None = None
    plain_units_to_match: int | None = None

    @property
    def is_hyperbf(self) -> bool:
        """Whether its units learned their metrics."""
        return self.n_units is not None and self.model.startswith("HyperBF")


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. Print it, iterate over it, or call `to_dataframe`.

    Attributes
    ----------
    entries : tuple of Entry
        One for each model.
    measure : {"RMSE", "error rate"}
        What the errors are.
    n_train, n_test : int
        The rows on each side of the split.
    is_clear : bool
        Whether the best HyperBF and plain models differ by more than luck would give one time in twenty.
    """

    entries: tuple[Entry, ...]
    measure: str
    n_train: int
    n_test: int
    is_clear: bool

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def to_records(self) -> list[dict[str, Any]]:
        """List the entries as dicts.

        Returns
        -------
        list of dict
            With the fields of `Entry`.

        Examples
        --------
        >>> comparison = hbfast.compare(X, y, n_units=[4], metrics=["diag"])
        >>> comparison.to_records()[0]["model"]
        'plain RBF'
        """
        return [asdict(entry) for entry in self]

    def to_dataframe(self) -> Any:
        """Make a pandas table.

        Returns
        -------
        DataFrame
            One row for each entry.

        Examples
        --------
        >>> comparison = hbfast.compare(X, y, n_units=[4], metrics=["diag"])
        >>> len(comparison.to_dataframe()) == len(comparison)
        True
        """
        import pandas

        counts = dict.fromkeys(("n_units", "n_parameters", "plain_units_to_match"), "Int64")
        return pandas.DataFrame(self.to_records()).astype(counts)

    def __repr__(self) -> str:
        most = max(entry.n_units or 0 for entry in self if entry.model == PLAIN)
        lines = [
            ["", "", "", "test", "seconds", "us/row", "plain, same", "plain, same", "plain units"],
            ["model", "units", "parameters", self.measure, "to fit", "to predict", "units", "parameters", "needed"],
        ]
        for entry in self:
            cells = [readable(value, 3) if value is not None else "" for value in asdict(entry).values()]
            lines.append([*cells[:-1], cells[-1] or (f"over {most:,}" if entry.is_hyperbf else "")])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        rows = ["  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for name, *rest in lines]
        title = f"{self.n_train:,} training rows, {self.n_test:,} test rows; {PLAIN} is Gaussians at fixed centres"
        key = f"Last three columns: {PLAIN}'s {self.measure} at the same size, and the units it needs to do as well."
        return "\n".join([title, *rows, key, "", self.verdict])

    @property
    def verdict(self) -> str:
        """One sentence on the best of each kind."""
        hyperbf, plain = _best_of_each_kind(self.entries)
        if not self.is_clear:
            outcome = f"and plain RBF are level, as far as {self.n_test:,} test rows can show"
        else:
            outcome = "beats" if hyperbf.test_error < plain.test_error else "does not beat"
            outcome += " plain RBF here"
        return (
            f"HyperBF {outcome}: the lowest {self.measure} is {readable(hyperbf.test_error)} "
            f"({hyperbf.model}, {counted(hyperbf.n_units or 0, 'unit')}) "
            f"against {readable(plain.test_error)} ({counted(plain.n_units or 0, 'plain unit')})."
        )


def compare(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    n_units: Sequence[int] | None = None,
    metrics: Sequence[str] | None = None,
    others: Mapping[str, Any] | None = None,
    test_size: float = 0.2,
    max_rows: int = 200_000,
    random_state: int | None = 0,
    n_threads: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Fit plain RBF and HyperBF networks of several sizes on one random split, and tabulate them.

    The split keeps copies and clusters of rows on one side.

    Plain RBF here is the classic network: round Gaussians at fixed centres and no linear term, with the width and
    ridge tuned on training rows. `RBFRegressor`'s own defaults may do better. It is also fitted with as many parameters
    as each HyperBF model, and with up to 2,048 units (1,024 for classes), to see how many it needs to match.

    Parameters
    ----------
    X : table or array-like of shape (n_samples, n_features)
        Ten rows or more. Any gaps, text and dates are encoded once, on the training rows.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Targets or labels.
    task : {"regression", "classification"}, default=None
        None takes text, booleans and categories for classes, and other numbers for amounts.
    n_units : sequence of int, default=None
        The sizes. None is those of 16, 64 and 256 that have 8 rows per unit, or else 4.
    metrics : sequence of str, default=None
        None is "spherical", "diag" and "full" ("lowrank" beyond 24 features), and one HyperBF model with all its
        settings left on "auto".
    others : dict, default=None
        scikit-learn estimators to include, by name. They get the rows as they were given.
    test_size : float, default=0.2
        The share of the rows that judges.
    max_rows : int, default=200000
        Larger data is sampled down to this many rows.
    random_state : int, default=0
        For the split and the fits.
    n_threads : int, default=None
        None uses the cores that this process may use.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison
        A table to print, iterate over or turn `to_dataframe`.

    Examples
    --------
    >>> comparison = hbfast.compare(X, y, n_units=[4], metrics=["diag"])
    >>> comparison.measure, comparison.n_test
    ('RMSE', 40)
    """
    if np.ma.is_masked(y) or not isinstance(others, Mapping | None):
        raise ValueError("compare needs y without masked values, and others as a dict of names and estimators.")
    if task not in (None, "regression", "classification"):
        raise ValueError(f"task must be 'regression' or 'classification', not {task!r}.")
    table, targets = X if isinstance(X, Coded) else read_table(X), inputs.as_array(y)
    if table.shape[0] < MIN_ROWS or not 0 < test_size < 1:
        raise ValueError(f"compare needs an X of {MIN_ROWS} rows or more, and 0 < test_size < 1.")
    if len(targets) != table.shape[0]:
        raise ValueError(f"X and y have inconsistent numbers of samples: {table.shape[0]} and {len(targets)}.")
    first = targets[:1].tolist()[0] if targets.ndim == 1 else 0.0
    is_declared = is_categorical(getattr(y, "dtype", getattr(y, "type", None)))
    classifies = (
        task == "classification" if task else is_declared or isinstance(first, bool) or not isinstance(first, Real)
    )
    # Checked before the split, so that a message numbers rows as the caller does.
    inputs.count_gaps(table.values, "X", table.names)
    targets = as_labels(y, "y") if classifies else inputs.as_numbers(y, "y")
    inputs.require_finite(targets, "y")
    rng = np.random.default_rng(random_state)
    rows = np.sort(rng.choice(len(targets), min(len(targets), max_rows), replace=False))
    (train, test), (X_train, X_test) = _split(table, targets, rows, test_size, classifies, rng)
    split, n_features = [X_train, targets[train], X_test, targets[test]], X_train.shape[1]

    ladder = [size for size in (16, 64, 256) if 8 * size <= len(train)] or [4]
    ladder = ladder if n_units is None else np.unique(n_units).tolist()
    metrics = [metrics] if isinstance(metrics, str) else metrics
    names = [
        metric_named(name).name for name in metrics or ("spherical", "diag", "full" if n_features <= 24 else "lowrank")
    ]
    hyperbf, plain = (HyperBFClassifier, RBFClassifier) if classifies else (HyperBFRegressor, RBFRegressor)
    options: dict[str, Any] = {"random_state": random_state, "n_threads": n_threads}
    row_losses: dict[Entry, np.ndarray] = {}

    def measure(models: list[tuple[str, Any]], stage: str, split: list[Any] = split) -> list[Entry]:
        shown = tqdm(models, stage, disable=not verbose, leave=False)
        found = [_measure(name, model, classifies, *split) for name, model in shown]
        row_losses.update(found)
        return [entry for entry, _ in found]

    models = [(f"HyperBF {name}", hyperbf(size, metric=name, **options)) for name in names for size in ladder]
    learned = measure(models + [("HyperBF auto", hyperbf(**options))] * (metrics is None), "HyperBF")
    per_unit = n_features + (len(np.unique(split[1])) if classifies else int(np.prod(targets.shape[1:])))
    equal = [round((entry.n_parameters or 0) / per_unit) for entry in learned]
    most = min(MAX_PLAIN_CLASSIFIER_UNITS if classifies else MAX_PLAIN_UNITS, len(train))
    sizes = sorted({*ladder, *(size for size in (*equal, most) if 0 < size <= most)})
    with warnings.catch_warnings():  # a yardstick of a few units may be useless, which says nothing of the data
        warnings.filterwarnings("ignore", "The model does no better than a constant")
        yardsticks = measure([(PLAIN, plain(size, **CLASSIC, **options)) for size in sizes], PLAIN)
    fixed = dict(zip(sizes, yardsticks, strict=True))
    is_clear = _is_beyond_luck(np.subtract(*(row_losses[best] for best in _best_of_each_kind(row_losses))), rng)
    errors: dict[int | None, float] = {size: entry.test_error for size, entry in fixed.items()}
    learned = [
        replace(
            entry,
            plain_error_at_equal_units=errors.get(entry.n_units),
            plain_error_at_equal_parameters=errors.get(size),
            plain_units_to_match=next((size for size in sizes if errors[size] <= entry.test_error), None),
        )
        for entry, size in zip(learned, equal, strict=True)
    ]
    as_given = [_rows_of(data, part) for part in (train, test) for data in (X, y) if others]
    extra = measure([(name, clone(model)) for name, model in (others or {}).items()], "others", as_given)
    return Comparison(
        (*fixed.values(), *learned, *extra), "error rate" if classifies else "RMSE", len(train), len(test), is_clear
    )


def _best_of_each_kind(entries: Collection[Entry]) -> list[Entry]:
    kinds = [each for each in entries if each.is_hyperbf], [each for each in entries if each.model == PLAIN]
    return [min(kind, key=lambda entry: (entry.test_error, entry.n_units)) for kind in kinds]


def _is_beyond_luck(gains: np.ndarray, rng: np.random.Generator) -> bool:
    """By giving the rows' gains random signs. A standard error would be swamped by a few large ones."""
    sums = np.array([gains @ rng.choice([-1.0, 1.0], len(gains)) for _ in range(N_TOSSES)])
    return bool(np.mean(np.abs(sums) >= (1 - 1e-9) * abs(gains.sum())) < LUCK)


def _split(
    table: Coded, y: np.ndarray, rows: np.ndarray, share: float, classifies: bool, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Of these `rows`, with copies and clusters on one side: each side's rows, and the networks' inputs for them."""
    values, Y, n_classes = table.values[rows], y[rows].reshape(len(rows), -1), 0
    if classifies:
        classes, numbers = np.unique(Y[:, 0].astype(str) if Y.dtype.hasobject else Y[:, 0], return_inverse=True)
        Y, n_classes = numbers[:, None], len(classes)
        require_classes(n_classes, len(rows), "y")
    Y = inputs.as_numbers(Y, "y")
    test = rows_to_hold_out(
        Dataset(with_flags_for_levels(table._replace(values=values)), Y, n_outputs=n_classes), share, rng
    )
    train = np.delete(np.arange(len(rows)), test)
    n_gaps, kept = inputs.count_gaps(values, "X"), table._replace(values=values[train])
    encoder, training = encoded(Dataset(kept.values, Y[train], n_outputs=n_classes), kept, n_gaps)
    X_test = encoder(encoder.codes_of(table._replace(values=values[test]))[:]) if encoder else values[test]
    return [rows[train], rows[test]], [training.take(slice(None)).X, X_test]


def _rows_of(data: Any, rows: np.ndarray) -> Any:
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if hasattr(data, "num_rows"):
        return data.take(rows)
    return data[rows] if is_frame(data) else data.tocsr()[rows] if hasattr(data, "tocsr") else np.asarray(data)[rows]


def _measure(
    name: str, model: Any, classifies: bool, X_train: Any, y_train: Any, X_test: Any, y_test: Any
) -> tuple[Entry, np.ndarray]:
    """And each test row's loss."""
    start = time.perf_counter()
    model.fit(X_train, y_train)
    fit_seconds = time.perf_counter() - start
    predicted = model.predict(X_test)
    actual = np.asarray(y_test).reshape(predicted.shape)
    misses = predicted != actual if classifies else (predicted - actual.astype(float)) ** 2
    losses = inputs.as_columns(misses).mean(axis=1)
    error = losses.mean() if classifies else np.sqrt(losses.mean())
    predict_seconds = min(timeit.repeat(lambda: model.predict(X_test), number=1, repeat=3))
    network = getattr(model, "network_", None)
    n_units, n_parameters = (network.n_units, network.n_parameters) if network else (None, None)
    return Entry(name, n_units, n_parameters, float(error), fit_seconds, 1e6 * predict_seconds / len(actual)), losses
