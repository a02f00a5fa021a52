"""What a fit draws on."""

from dataclasses import dataclass, field

import numpy as np

from hbfast.training.monitor import Monitor


@dataclass(frozen=True)
class Resources:
    n_threads: int = 1
    backend: str = "auto"
    seed: int = 0
    monitor: Monitor = field(default_factory=Monitor)

    def random(self, purpose: str, number: int = 0) -> np.random.Generator:
        """A stream of its own for each purpose, so that following a plan draws as the fit that chose it did."""
        return np.random.default_rng([self.seed, number, *purpose.encode()])
