"""How outputs change with the inputs, for networks whose Jacobians are too large to hold."""

from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np

from hbfast.kernels.driver import Quantity
from hbfast.network.evaluation import Evaluator
from hbfast.network.inputs import row_chunks
from hbfast.network.parameters import Parameters


def input_gradients(
    evaluator_of: Callable[[Parameters], Evaluator], parameters: Parameters, X: np.ndarray, n_threads: int
) -> Iterator[np.ndarray]:
    """The gradient of each output at each row of X, one per line, a bounded number at a time."""
    n_features = X.shape[1]
    for outputs in row_chunks(len(parameters.bias), 8 * n_features, least=1):
        evaluator = evaluator_of(parameters.with_outputs(itemgetter((..., outputs))))
        for rows in row_chunks(len(X), n_features * (outputs.stop - outputs.start), least=1):
            yield evaluator.evaluate(Quantity.JACOBIANS, X[rows], n_threads=n_threads).reshape(-1, n_features)
