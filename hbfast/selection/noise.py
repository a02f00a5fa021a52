"""How much of the targets no network could explain, from rows that lie close together."""

import itertools

import numpy as np
from scipy.spatial import KDTree

from hbfast import tuning


def local_noise(u: np.ndarray, targets: np.ndarray) -> float:
    """The variance, summed over outputs, that quadratics through near neighbours leave. For few dimensions."""
    pairs = list(itertools.combinations_with_replacement(range(1 + u.shape[1]), 2))
    n_neighbours = min(tuning.NEIGHBOURS_PER_TERM * len(pairs), len(u))
    places = u[:: max(1, len(u) // tuning.NOISE_PLACES)]
    distances, near = KDTree(u).query(places, list(range(1, n_neighbours + 1)))
    offsets = (u[near] - places[:, None]) / distances[:, -1:, None].clip(min=1e-300)
    terms = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=2)
    design = np.stack([terms[..., a] * terms[..., b] for a, b in pairs], axis=2)
    values = targets[near] - targets[near[:, :1]]
    inverses = np.linalg.pinv(design)
    freedom = n_neighbours - np.einsum("pnt,ptn->p", design, inverses)
    return float(np.sum((values - design @ (inverses @ values)) ** 2) / max(freedom.sum(), 1))
