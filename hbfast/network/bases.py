"""What Python needs to know of a basis. The functions themselves are in the kernels."""

import numpy as np

from hbfast.kernels.layout import BASES, Basis

HALF_HEIGHT = {"gaussian": 0.6931, "inverse_multiquadric": 3.0, "matern52": 1.0860, "wendland": 0.0985}


def check_basis(basis: str | Basis) -> None:
    if not isinstance(basis, Basis) and not (isinstance(basis, str) and basis in BASES):
        raise ValueError(f"basis must be one of {BASES} or a hbfast.Basis, not {basis!r}.")


def require_built_in(basis: str | Basis, action: str) -> str:
    if isinstance(basis, Basis):
        raise ValueError(
            f"A network with a hbfast.Basis cannot be {action}: its functions exist only as Python code. "
            "It can be pickled, and called from Numba through hbfast.jit."
        )
    return basis


def half_height(basis: str | Basis) -> float:
    """The q at which G has fallen to half of G(0); 1 for a basis that never does."""
    if isinstance(basis, str):
        return HALF_HEIGHT[basis]
    peak = abs(basis.value(0.0))
    return next((float(q) for q in np.geomspace(1e-6, 1e6, 241) if abs(basis.value(q)) < peak / 2), 1.0)
