import numpy as np

from hbfast.kernels.driver.engine import Engine
from hbfast.kernels.layout import ColumnMap

class Stepper:
    gradient: np.ndarray
    def __init__(
        self,
        engine: Engine,
        n_threads: int,
        loss: str,
        loss_parameter: float,
        target_map: ColumnMap,
        weight_map: ColumnMap,
        jacobian_scales: np.ndarray | None = None,
    ) -> None: ...
    def add_gradient(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        jacobians: np.ndarray | None,
        order: np.ndarray | None,
        total: np.ndarray,
    ) -> float: ...
    def add_gradient_and_pull_back(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        order: np.ndarray | None,
        total: np.ndarray,
        by_inputs: np.ndarray,
        scale: float,
    ) -> None: ...
    def add_tallies(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        jacobians: np.ndarray | None,
        order: np.ndarray | None,
        total: np.ndarray,
    ) -> None: ...
    def descend(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        jacobians: np.ndarray | None,
        order: np.ndarray | None,
        rule: object,
        steps: range,
        first_pass: range,
        seed: int,
        scale: float,
    ) -> np.ndarray: ...
