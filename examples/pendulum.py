"""Integrate a pendulum in compiled code, with a learned right-hand side."""

import numba
import numpy as np

import hbfast

states = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
rates = np.column_stack([states[:, 1], -np.sin(states[:, 0])])
learned = hbfast.jit(hbfast.HyperBFRegressor(16, metric="full", random_state=0).fit(states, rates).network_)


@numba.njit
def integrate(state, duration, n_steps):
    """The midpoint rule."""
    rate, step = np.empty(2), duration / n_steps
    for _ in range(n_steps):
        learned.predict(state, rate)
        learned.predict(state + step / 2 * rate, rate)
        state = state + step * rate
    return state


period = 6.70  # of a swing that starts at one radian
print(f"angle after one period {integrate(np.array([1.0, 0.0]), period, 10_000)[0]:.2f}")
