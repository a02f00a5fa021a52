"""Minimise a surrogate with SciPy, using its exact gradient."""

import numpy as np
from scipy.optimize import minimize

import hbfast


def expensive(X):
    return (X[:, 0] - 0.3) ** 2 + 2 * (X[:, 1] + 0.5) ** 2 + 0.1 * np.sin(3 * X[:, 0] - 0.9) ** 2


X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
net = hbfast.HyperBFRegressor(16, metric="full", random_state=0).fit(X, expensive(X)).network_

result = minimize(
    lambda x: net.predict(x[None])[0, 0],
    x0=[0.8, 0.8],
    jac=lambda x: net.jacobian(x[None])[0, 0],
    bounds=[(-1, 1)] * 2,
)
print("minimum at {:.2f} {:.2f}".format(*result.x))
