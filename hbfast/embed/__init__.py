"""A trained network for other code: Numba, Cython, C and Fortran (docs/embedding.md)."""

from hbfast.network.model import Network


def require_network(network: object) -> Network:
    if not isinstance(network, Network):
        raise TypeError(f"Expected a hbfast.Network, such as a fitted model's network_, not {type(network).__name__}.")
    return network
