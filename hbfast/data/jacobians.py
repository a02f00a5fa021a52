"""Checking the gradients that come with the targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from hbfast import tuning
from hbfast.data.dataset import Batch, Dataset, Derived
from hbfast.data.scaling import reciprocal, spreads
from hbfast.network import inputs

CHECKED_OUTPUTS, CHECKED_ROWS, CHECKED_NEIGHBOURS = 8, 200, 2  # a slip in sign or units shows on any few
LEAST_CHECKED_PAIRS = 12  # beside two for each column
WRONG_FACTOR, WRONG_EVIDENCE = 1.7, 8  # curvature between neighbours explains less; and in standard errors
WRONG_SHARE = 0.01  # of the changes that the gradients imply; a lesser term is lost among the others' errors


def with_jacobians(dataset: Dataset, gradients: Any) -> Dataset:
    """Unless all are unknown."""
    with dataset.ranks.failing_together():
        table = _as_table(gradients, dataset.n_given, dataset.n_targets, dataset.n_features, dataset.feature_names)
        knows_some = any(not np.isnan(table[rows]).all() for rows in inputs.row_chunks(*table.shape))
    return dataset.changed(jacobians=table) if any(dataset.ranks.gather(knows_some)) else dataset


def _as_table(gradients: Any, n_rows: int, n_outputs: int, n_features: int, names: Sequence[str] | None) -> Derived:
    """A frame with the columns of X may have them in any order."""
    labels = inputs.column_names(gradients, "gradients")
    given = inputs.as_numbers(gradients.filled(np.nan) if np.ma.is_masked(gradients) else gradients, "gradients")
    wanted = (n_rows, n_outputs, n_features) if n_outputs > 1 else (n_rows, n_features)
    if given.shape[:1] != (n_rows,) or [n for n in given.shape if n != 1] != [n for n in wanted if n != 1]:
        raise ValueError(f"gradients must have shape {wanted}, as `jacobian` returns, not {given.shape}.")
    order = [labels.index(name) for name in names] if names and labels and set(names) == set(labels) else slice(None)
    table = Derived(lambda rows: rows.reshape(len(rows), n_outputs * n_features)[:, order], (given,))
    for rows in inputs.row_chunks(*table.shape):
        if len(places := np.argwhere(np.isinf(table[rows]))):
            column = int(places[0, 1] % n_features)
            raise ValueError(
                f"gradients has infinity for column {names[column] if names else column!r} (first at row "
                f"{rows.start + places[0, 0]}). Mark what is unknown with NaN."
            )
    return table


def require_consistent(dataset: Dataset) -> None:
    """Between neighbouring rows, y must change by about what the gradients at both ends foretell."""
    rows = dataset.summary.without_negligible()
    assert rows.jacobians is not None
    X, by_output = rows.X.astype(np.float64), rows.jacobians.reshape(len(rows.X), dataset.n_targets, -1)
    are_flat, are_level = ~np.nan_to_num(by_output).any(axis=(0, 2)), np.ptp(rows.Y, axis=0) == 0
    if (are_level & ~are_flat).any():
        raise ValueError("y is constant, though its gradients are not zero. Add rows at which it has other values.")
    if are_flat.all() and not are_level.all() and not np.isnan(by_output).any():
        raise ValueError("gradients are all zero, though y varies. Mark what is unknown with NaN.")
    one, other = _neighbours(rows)
    steps, names = X[other] - X[one], dataset.feature_names or range(dataset.n_features)
    for output in range(min(dataset.n_targets, CHECKED_OUTPUTS)):
        ends = np.where(steps == 0, 0, by_output[[one, other], output] * steps)
        changes = rows.Y[other, output].astype(np.float64) - rows.Y[one, output]
        wrong = {f" by column {names[column]!r}": factor for column, factor in _wrong_factors(ends, changes).items()}
        if not wrong and (together := _wrong_factors(ends.sum(axis=2, keepdims=True), changes)):  # from fewer rows
            wrong = {"": together[0]}
        if wrong := dataset.agreed(wrong):
            found = " and ".join(f"{factor:.3g} times the gradient{which}" for which, factor in list(wrong.items())[:5])
            raise ValueError(
                f"gradients disagree with {f'output {output} of ' * (dataset.n_targets > 1)}y, which between "
                f"neighbouring rows follows {found}. Check their order, units and sign (a force is minus the "
                "gradient), or mark them unknown with NaN."
            )


def _neighbours(rows: Batch) -> tuple[np.ndarray, np.ndarray]:
    u = (rows.X - rows.X[0]) * reciprocal(spreads(rows.X.astype(np.float64)))
    some = np.arange(0, len(u), len(u) // CHECKED_ROWS + 1)
    near = [np.argsort(cdist(u[[row]], u)[0], kind="stable")[1 : 1 + CHECKED_NEIGHBOURS] for row in some]
    pairs = np.c_[some.repeat(len(near[0])), np.concatenate(near)]
    one, other = np.unique(np.sort(pairs, axis=1), axis=0).T
    return one, other


def _wrong_factors(ends: np.ndarray, changes: np.ndarray) -> dict[int, float]:
    """The terms whose multiples in `changes` are plainly not 1, and those. `ends` is [end][pair][term].

    A term that differs between the ends belongs to detail finer than the rows, and proves nothing.
    """
    sizes = np.abs(ends).sum(axis=(0, 2))
    if np.count_nonzero(usable := sizes > 0) < LEAST_CHECKED_PAIRS + 2 * ends.shape[2]:
        return {}
    sizes = sizes[usable] + np.median(sizes[usable])
    ends, changes = ends[:, usable] / sizes[:, None], (changes[usable] / sizes).clip(-1e100, 1e100)
    norms = np.linalg.norm(terms := ends.mean(axis=0), axis=0)
    design, found = terms * reciprocal(norms), norms
    for _ in range(tuning.REWEIGHTINGS):  # so that pairs across a jump have no say
        noise = np.median(misses := np.abs(changes - design @ found)) + tuning.RANK_TOLERANCE
        weighted = design.T / (1 + (misses / (tuning.OUTLIER * noise)) ** 2)
        inverse = np.linalg.inv(weighted @ design + tuning.RANK_TOLERANCE * np.eye(len(norms)))
        found = inverse @ weighted @ changes
    factors, gains = found * reciprocal(norms), (found - norms) ** 2 / inverse.diagonal()
    is_sure = gains > max((WRONG_EVIDENCE * 1.5 * noise) ** 2, WRONG_SHARE * np.sum(terms.sum(axis=1) ** 2))
    is_steady = np.linalg.norm(ends[0] - ends[1], axis=0) < norms
    wrong = np.flatnonzero(is_sure & is_steady & ((factors < 1 / WRONG_FACTOR) | (factors > WRONG_FACTOR)))
    return {int(term): float(factors[term]) for term in wrong}
