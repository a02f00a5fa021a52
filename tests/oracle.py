"""The model in plain NumPy, written from its definition, and random networks to try it on."""

from itertools import pairwise

import numpy as np

from hbfast import Network

METRICS = ["global", "spherical", "diag", "full", "tied", "lowrank"]
ROOT5 = np.sqrt(5)
BASES = {
    "gaussian": lambda q: np.exp(-q),
    "inverse_multiquadric": lambda q: (1 + q) ** -0.5,
    "matern52": lambda q: (1 + ROOT5 * np.sqrt(q) + 5 * q / 3) * np.exp(-ROOT5 * np.sqrt(q)),
    "wendland": lambda q: np.where(q.real < 1, (1 - np.sqrt(q)) ** 4 * (4 * np.sqrt(q) + 1), 0),
    "thin_plate": lambda q: q * np.log(q + 1e-300) / 2,
    "cubic": lambda q: q**1.5,
    "multiquadric": lambda q: (1 + q) ** 0.5,
}
SPLINES = ["thin_plate", "cubic"]
GROWING = [*SPLINES, "multiquadric"]
LEARNED = ["centers", "factors", "weights", "bias", "linear"]


def random_network(rng, n_units, n_dims, n_outputs, metric, *, linear=True, transform="diagonal", rank=2, **options):
    shape = {
        "global": (),
        "spherical": (n_units,),
        "diag": (n_units, n_dims),
        "full": (n_units, n_dims, n_dims),
        "tied": (n_dims, n_dims),
        "lowrank": (n_units, 1 + rank, n_dims),
    }[metric]
    factors = rng.uniform(0.3, 0.7, shape) * rng.choice([-1, 1], shape) / np.sqrt(n_dims)
    if metric in ("full", "tied"):
        factors = np.tril(factors) / np.sqrt(n_dims)
    if transform == "diagonal":
        options |= {"input_offset": rng.normal(size=n_dims) / 4, "input_transform": rng.uniform(0.5, 1.5, n_dims)}
    elif transform == "matrix":
        matrix = rng.normal(size=(n_dims + 2, n_dims)) / np.sqrt(n_dims + 2)
        options |= {"input_offset": rng.normal(size=n_dims + 2) / 4, "input_transform": matrix}
    return Network(
        rng.normal(size=(n_units, n_dims)),
        factors,
        rng.normal(size=(n_units, n_outputs)),
        bias=rng.normal(size=n_outputs),
        linear=rng.normal(size=(n_dims, n_outputs)) if linear else None,
        metric=metric,
        **options,
    )


def with_hidden(rng, net, n_features, widths, *, rank=3, n_groups=1, limit=None, transform="diagonal"):
    """`net`'s units above hidden layers of these `widths`, and one more that gives their inputs."""
    sizes = [n_features if transform == "diagonal" else 5, *widths, net.centers.shape[1]]
    hidden = []
    for depth, (n_inputs, n_units) in enumerate(pairwise(sizes)):
        groups = n_groups if depth else 1
        factors = rng.normal(size=(n_units, rank, n_inputs // groups)) / np.sqrt(n_inputs)
        hidden.append((factors, rng.normal(size=(n_units, rank)), groups, limit))
    matrix = rng.uniform(0.5, 1.5, n_features) if transform == "diagonal" else rng.normal(size=(n_features, 5)) / 2
    return rebuilt(net, hidden=hidden, input_offset=rng.normal(size=n_features), input_transform=matrix)


def rebuilt(net, **changes):
    return Network(**(net.__getstate__() | changes))


def transform(net, X, hidden=None):
    T = net.input_transform
    u = (X - net.input_offset) @ (np.diag(T) if T.ndim == 1 else T)
    for factors, shifts, n_groups, limit in hidden or net.hidden:
        if limit:
            edge = limit * np.sign(u.real)
            u = np.where(abs(u.real) > limit, edge + (u - edge) / np.sqrt(1 + ((u - edge) / limit) ** 2), u)
        seen = u.reshape(len(u), n_groups, -1).repeat(len(factors) // n_groups, axis=1)
        z = np.einsum("kri,nki->nkr", factors, seen) + shifts
        u = np.sqrt(1 + (z * z).sum(axis=2)) - np.sqrt(1 + shifts.shape[1])
    return u


def factor_matrices(net, factors):
    """W_j such that R_j = W_j^T W_j."""
    n_units, n_dims = net.centers.shape
    eye = np.eye(n_dims)
    if net.metric == "lowrank":
        return np.concatenate([factors[:, 0, :, None] * eye, factors[:, 1:]], axis=1)
    if net.metric in ("global", "spherical"):
        factors = factors[..., None, None] * eye
    elif net.metric == "diag":
        factors = factors[..., None] * eye
    return np.broadcast_to(factors, (n_units, n_dims, n_dims))


def distances(net, X, **changes):
    centers, factors = (changes.get(name, getattr(net, name)) for name in ("centers", "factors"))
    u = transform(net, X, changes.get("hidden"))
    z = np.einsum("kab,nkb->nka", factor_matrices(net, factors), u[:, None] - centers)
    return (z * z).sum(axis=2)


def predict(net, X, **changes):
    weights, bias, linear = (changes.get(name, getattr(net, name)) for name in ("weights", "bias", "linear"))
    outputs = bias + BASES[net.basis](distances(net, X, **changes)) @ weights
    return outputs if linear is None else outputs + transform(net, X, changes.get("hidden")) @ linear


def loss_and_gradient(net, X, Y, sample_weight):
    residuals = predict(net, X) - Y
    return sample_weight @ (residuals**2).sum(axis=1), gradient(net, X, 2 * sample_weight[:, None] * residuals)


def gradient(net, X, errors):
    """Of sum(errors * outputs) by the chain rule, with G' from a complex step."""
    u, q = transform(net, X), distances(net, X)
    by_q = (errors @ net.weights.T) * BASES[net.basis](q + 1e-30j).imag / 1e-30
    delta = u[:, None] - net.centers
    W = factor_matrices(net, net.factors)
    z = np.einsum("kab,nkb->nka", W, delta)
    by_W = 2 * np.einsum("nk,nka,nkb->kab", by_q, z, delta)
    diagonal = np.einsum("kaa->ka", by_W[:, : u.shape[1]])
    by_factors = {
        "global": diagonal.sum,
        "spherical": lambda: diagonal.sum(axis=1),
        "diag": lambda: diagonal,
        "full": lambda: np.tril(by_W),
        "tied": lambda: np.tril(by_W.sum(axis=0)),
        "lowrank": lambda: np.concatenate([diagonal[:, None], by_W[:, u.shape[1] :]], axis=1),
    }[net.metric]()
    return {
        "centers": -2 * np.einsum("nk,nka,kab->kb", by_q, z, W),
        "factors": by_factors,
        "weights": BASES[net.basis](q).T @ errors,
        "bias": errors.sum(axis=0),
        "linear": None if net.linear is None else u.T @ errors,
    }


def jacobian(net, X):
    """Exact to rounding, by a complex step."""
    return np.stack([predict(net, X + 1e-30j * step).imag / 1e-30 for step in np.eye(X.shape[1])], axis=2)


def hessian(net, X, step=1e-5):
    steps = step * np.eye(X.shape[1])
    return np.stack([(jacobian(net, X + h) - jacobian(net, X - h)) / (2 * step) for h in steps], axis=3)


def assert_close(actual, expected, tolerance):
    """Equal to `tolerance` times the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1e-3))
