from typing import Any

import numpy as np

from hbfast.kernels.driver.tiles import Quantity
from hbfast.kernels.layout import ColumnMap, Layout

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
