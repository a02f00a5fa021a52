"""Test functions without noise, on the unit cube."""

import numpy as np


def franke(X: np.ndarray) -> np.ndarray:
    x, y = 9 * X.T
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def ishigami(X: np.ndarray) -> np.ndarray:
    x, y, z = np.pi * (2 * X.T - 1)
    return np.sin(x) * (1 + 0.1 * z**4) + 7 * np.sin(y) ** 2


def borehole(X: np.ndarray) -> np.ndarray:
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity = (low + X * (high - low)).T
    log_ratio = np.log(reach / radius)
    resistance = 1 + 2 * length * upper_flow / (log_ratio * radius**2 * conductivity) + upper_flow / lower_flow
    return 2 * np.pi * upper_flow * (upper_head - lower_head) / (log_ratio * resistance)


def curved_front(X: np.ndarray) -> np.ndarray:
    return np.tanh(20 * (X[:, 1] - 0.5 - 0.2 * np.sin(2 * np.pi * X[:, 0])))


def robot_arm(X: np.ndarray) -> np.ndarray:
    """How far the hand of a planar arm of unit links is from its shoulder; columns are joint angles."""
    angles = np.cumsum(np.pi * (X - 0.5), axis=1)
    return np.hypot(np.cos(angles).sum(axis=1), np.sin(angles).sum(axis=1))


NOISE_FREE = {
    "Franke": (franke, 2),
    "Ishigami": (ishigami, 3),
    "borehole": (borehole, 8),
    "curved front": (curved_front, 2),
}


# On [-1, 1] in each column.


def telescopic_arm(X: np.ndarray) -> np.ndarray:
    """The reach of a planar arm, from the angles of its four joints and then the lengths of its links."""
    angles, lengths = np.pi * X[:, :4].cumsum(axis=1), (1 + X[:, 4:]) / 2
    return np.hypot(np.vecdot(lengths, np.cos(angles)), np.vecdot(lengths, np.sin(angles)))


def smooth_quotient(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * X[:, 0] * X[:, 1] + X[:, 2]) * np.exp(0.7 * X[:, 3]) / (1.5 + X[:, 4] * X[:, 5])


def twisted_front(X: np.ndarray) -> np.ndarray:
    return X[:, 3] ** 2 + np.tanh(5 * (X[:, 0] + np.sin(3 * X[:, 1]) / 2 - X[:, 2] * X[:, 3]))
