"""The one parallel driver: threads, scratch memory, the order of sums and the minibatch loop.

Work is cut into pieces that depend on the problem alone and the pieces are added in a fixed order, so
every thread count gives the same bits. Each array is checked here against the shape that the kernels
will assume, whatever the floors above have checked.

`engine` computes row by row, from `tiles` and `points`; `steps` sums gradients, of given `jacobians` too,
and applies a solver's rule.
"""

from hbfast.kernels.driver.arrays import NonFiniteInput, is_table
from hbfast.kernels.driver.engine import Engine
from hbfast.kernels.driver.steps import Stepper
from hbfast.kernels.driver.tiles import Quantity

__all__ = ["Engine", "NonFiniteInput", "Quantity", "Stepper", "is_table"]
