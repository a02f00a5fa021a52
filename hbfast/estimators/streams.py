"""The start of a stream of tables. A few rows cannot show what the columns hold, so they are read again with more."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from hbfast.data.tables.cells import Stacked, Table
from hbfast.network.inputs import as_sample_weight


class FirstRows(NamedTuple):
    table: Table
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, table: Table, targets: np.ndarray, sample_weight: Any) -> "FirstRows":
        return cls(table, targets, as_sample_weight(1 if sample_weight is None else sample_weight, table.shape[0]))

    def copy(self) -> "FirstRows":
        """Since the caller may reuse its arrays."""
        return deepcopy(self)

    def followed_by(self, later: "FirstRows", places: Sequence[int]) -> "FirstRows":
        """`places` says where the later table has each column."""
        targets = np.concatenate([self.targets, later.targets.reshape(-1, *self.targets.shape[1:])])
        weights = np.r_[self.weights, later.weights]
        return FirstRows(Stacked(self.table, later.table, places), targets, weights)
