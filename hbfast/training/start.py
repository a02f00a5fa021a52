"""Where a run starts: round, overlapping units among the rows, with no weight yet."""

import numpy as np

from hbfast.network.bases import half_height
from hbfast.network.metrics import METRICS
from hbfast.network.parameters import Parameters
from hbfast.training.centers import k_means, random_centers, spacing
from hbfast.training.problem import Problem
from hbfast.training.recipe import Recipe

# q at a unit's nearest neighbours, over the q of half height. Wide units train best, but must be
# narrow for far ones to be skipped.
WIDE, NARROW = 1.0, 4.0


def starting_point(
    problem: Problem, recipe: Recipe, centers: np.ndarray | None, rng: np.random.Generator
) -> Parameters:
    """`centers`, if given, are in scaled units."""
    metric, n_dims, n_outputs = METRICS[recipe.metric], recipe.n_dims, problem.n_outputs
    if centers is None:
        # Rows at random train as well as k-means centres do, and make members that differ more.
        # But in few dimensions, few units at random leave holes that training does not fill.
        evenly = n_dims <= 3 and recipe.n_units < 256
        sample = problem.rows.sample(16 * recipe.n_units if evenly else 4 * recipe.n_units, rng)
        u = problem.inputs.apply(sample.X)
        centers = (
            k_means(u, sample.weights, recipe.n_units, rng, 1) if evenly else random_centers(u, recipe.n_units, rng)
        )
    gaps = spacing(centers)
    gaps = np.full_like(gaps, np.median(gaps)) if metric.shared else np.sqrt(gaps * np.median(gaps))
    widths = np.sqrt((NARROW if recipe.skips(problem.basis) else WIDE) * half_height(problem.basis)) / gaps[:, None]
    shape = recipe.shape(n_outputs)
    # Low-rank rows start small but not at zero, where their gradient vanishes.
    factors = rng.normal(size=(len(centers), shape.n_factors)) * widths * (0.1 if shape.rank else 0)
    factors[:, metric.diagonal(n_dims)] = widths
    return Parameters(
        centers,
        metric.contract(factors, n_dims),
        np.zeros((len(centers), n_outputs)),
        np.zeros(n_outputs),
        np.zeros((n_dims, n_outputs)) if recipe.linear else None,
    )
