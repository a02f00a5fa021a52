"""What the rest of the package needs to know of a basis. The functions themselves are in the back ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hbfast.kernels.contract import BASIS_CODES


@dataclass(frozen=True)
class Basis:
    """A basis function of your own, as a function of the squared distance q.

    It runs in the Numba kernels only. A network that uses it can be pickled and given to `hbfast.jit`, but not
    saved, exported to C, called from Cython or asked for its Hessian.

    Parameters
    ----------
    value : callable
        G(q). It takes and returns one float, must compile with `numba.njit`, and must be finite for all q > 0.
    derivative : callable
        dG/dq, likewise.

    Examples
    --------
    >>> cauchy = hbfast.Basis(lambda q: 1 / (1 + q), lambda q: -1 / (1 + q) ** 2)
    >>> hbfast.Network([[0.0]], 1.0, [[1.0]], metric="global", basis=cauchy).predict([[2.0]])
    array([[0.2]])
    """

    value: Callable[[float], float]
    derivative: Callable[[float], float]

    def __post_init__(self) -> None:
        if not (callable(self.value) and callable(self.derivative)):
            raise TypeError("Basis takes two functions of q: the value and its derivative.")


class Traits(NamedTuple):
    code: int
    half_height: float | None  # the q at which G has fallen to half of G(0), or has doubled; if known
    # The q beyond which G is under a given size. None for a tail so heavy that no unit is ever far enough to skip.
    reach: Callable[[float], float] | None = None
    decay_is_value: bool = False  # -G' = G, so that the kernels need keep only one
    # Of r, for a G that grows without end. A width then only scales it, and a linear term must come with it.
    power: int | None = None
    sign: int = 1  # times which G is positive definite, on weights that sum to zero or meet a spline's conditions


BASES = {
    "gaussian": Traits(BASIS_CODES["gaussian"], 0.6931, reach=lambda size: -math.log(size), decay_is_value=True),
    "inverse_multiquadric": Traits(BASIS_CODES["inverse_multiquadric"], 3.0),
    "matern52": Traits(BASIS_CODES["matern52"], 1.0860),
    "wendland": Traits(BASIS_CODES["wendland"], 0.0985, reach=lambda size: 1.0),
    "thin_plate": Traits(BASIS_CODES["thin_plate"], None, power=2),
    "cubic": Traits(BASIS_CODES["cubic"], None, power=3),
    "multiquadric": Traits(BASIS_CODES["multiquadric"], 3.0, sign=-1),
}


def traits_of(basis: str | Basis) -> Traits:
    if isinstance(basis, Basis):
        return Traits(BASIS_CODES["users_own"], None)
    if not isinstance(basis, str) or basis not in BASES:
        raise ValueError(f"basis must be one of {tuple(BASES)} or a hbfast.Basis, not {basis!r}.")
    return BASES[basis]


def half_height(basis: str | Basis) -> float:
    """Found by trial for a user's own, and 1 if that never falls so far."""
    if isinstance(basis, str):
        return BASES[basis].half_height or 1.0
    peak = abs(basis.value(1e-30))
    return next((float(q) for q in np.geomspace(1e-6, 1e6, 241) if abs(basis.value(q)) < peak / 2), 1.0)


def grows(basis: str | Basis) -> bool:
    """Whether a unit counts for more, not less, the further away it is."""
    if isinstance(basis, str):
        return BASES[basis].power is not None or BASES[basis].sign < 0
    return abs(basis.value(1e6)) > 2 * abs(basis.value(1e2))


def require_built_in(basis: str | Basis, action: str) -> str:
    if isinstance(basis, Basis):
        raise ValueError(
            f"A network with a hbfast.Basis cannot be {action}: its functions exist only as Python code. "
            "It can be pickled, and called from Numba through hbfast.jit."
        )
    return basis
