"""Solvers for an `Objective`. Each is a `monitor.Solver` that takes the objective and a seed."""

from hbfast.training.solvers.adam import Adam
from hbfast.training.solvers.full_batch import FullBatchSolver
from hbfast.training.solvers.gd import GradientDescent
from hbfast.training.solvers.lbfgs import LBFGS
from hbfast.training.solvers.lm import LevenbergMarquardt

SOLVERS: dict[str, type[Adam | FullBatchSolver]] = {
    "adam": Adam,
    "lbfgs": LBFGS,
    "lm": LevenbergMarquardt,
    "gd": GradientDescent,
}
