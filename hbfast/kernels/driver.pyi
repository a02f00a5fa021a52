from enum import IntEnum
from typing import Any

import numpy as np

from hbfast.kernels.layout import ColumnMap, Layout, Loss

has_openmp: bool

class Quantity(IntEnum):
    OUTPUTS = ...
    DISTANCES = ...
    ACTIVATIONS = ...
    DECAYS = ...
    NEAREST = ...
    JACOBIANS = ...
    HESSIANS = ...

class NonFiniteInput(ValueError): ...

def openmp_limit() -> int: ...
def is_table(array: np.ndarray) -> bool: ...

class Engine:
    layout: Layout
    packed: np.ndarray
    block_boxes: np.ndarray
    def __init__(
        self,
        layout: Layout,
        packed: np.ndarray,
        input_map: ColumnMap,
        output_offset: np.ndarray,
        reach: float | None = None,
    ) -> None: ...
    def use(self, addresses: dict[str, int]) -> None: ...
    def refresh(self) -> None: ...
    def width(self, quantity: Quantity) -> int: ...
    def evaluate(
        self,
        quantity: Quantity,
        table: np.ndarray,
        out: np.ndarray,
        n_threads: int,
        order: np.ndarray | None = None,
        matrices: np.ndarray | None = None,
    ) -> None: ...
    def entry_point(self) -> tuple[int, int]: ...
    def at_point(self, X: Any, jacobian: bool = False) -> np.ndarray | None: ...

class Stepper:
    gradient: np.ndarray
    batch_rows: int
    def __init__(
        self,
        engine: Engine,
        batch_rows: int,
        n_threads: int,
        loss: Loss,
        target_map: ColumnMap,
        weight_map: ColumnMap,
    ) -> None: ...
    def add_gradient(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        total: np.ndarray,
        order: np.ndarray | None = None,
    ) -> float: ...
    def descend(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        rule: object,
        start: int,
        stop: int,
        seed: int,
        scale: float,
        order: np.ndarray | None = None,
    ) -> np.ndarray: ...
