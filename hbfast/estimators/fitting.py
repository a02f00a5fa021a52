"""The ways to fit, each from a dataset and options to a result. Nothing here knows scikit-learn."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hbfast.data.dataset import Dataset
from hbfast.kernels import isa
from hbfast.kernels.backends import resolve_backend
from hbfast.network.model import Network
from hbfast.selection.budget import require_room, with_finish_if_exact
from hbfast.selection.hyperbf import select
from hbfast.selection.onward import one_pass, onward_plan, stream_plan
from hbfast.selection.options import HyperBFOptions, unsearched_plan
from hbfast.selection.plain.choice import select_plain
from hbfast.selection.plain.options import RBFOptions, require_plain_room, unsearched_plain_plan
from hbfast.training.checkpoint import Checkpoint, digest
from hbfast.training.hyperbf import backend_for, train, train_onward
from hbfast.training.importances import feature_importances
from hbfast.training.monitor import Monitor
from hbfast.training.plain.fit import train_plain
from hbfast.training.plan import HyperBFPlan, Plan
from hbfast.training.resources import Resources
from hbfast.training.state import State
from hbfast.training.stream import train_one_pass
from hbfast.version import __version__


class Earlier(NamedTuple):
    """A fitted network to go on from."""

    plan: HyperBFPlan
    state: State

    @property
    def n_units(self) -> int:
        return len(self.state.parameters.centers)


class Watching(NamedTuple):
    """How a fit reports and saves its progress. `settings` tells one fit's checkpoint from another's."""

    verbose: bool
    checkpoint: str | os.PathLike[str] | None
    checkpoint_interval: float
    settings: dict[str, Any]


class Result(NamedTuple):
    network: Network
    plan: Any
    state: State
    importances: np.ndarray
    backend: str
    validation_error: float | None = None


def fit(
    dataset: Dataset, options: HyperBFOptions, resources: Resources, watching: Watching, earlier: Earlier | None
) -> Result:
    require_room(unsearched_plan(options, dataset.n_rows, dataset.n_features), dataset.n_rows, dataset.n_outputs)
    with _watched(dataset, resources, watching, earlier) as resources:
        if earlier:
            plan = onward_plan(earlier.plan, earlier.n_units, options, dataset.n_rows)
            plan = with_finish_if_exact(plan, options, dataset.n_rows, dataset.n_outputs)
            require_room(plan, dataset.n_rows, dataset.n_outputs)
        else:
            plan = select(dataset, options, resources)
        resources = replace(resources, backend=backend_for(dataset, plan, resources.backend))
        state = train_onward(dataset, plan, earlier.state, resources) if earlier else train(dataset, plan, resources)
    return _result(dataset, plan, state, resources)


def partial_fit(dataset: Dataset, options: HyperBFOptions, resources: Resources, earlier: Earlier | None) -> Result:
    options = replace(options, solver="adam")
    if earlier:
        plan = onward_plan(earlier.plan, earlier.n_units, options, earlier.state.n_rows_seen + dataset.n_rows)
    else:
        plan = stream_plan(options, dataset.n_rows, dataset.n_features)
    require_room(plan, dataset.n_rows, dataset.n_outputs)
    state = train_one_pass(
        dataset, one_pass(plan, options, dataset.n_rows), earlier.state if earlier else None, resources
    )
    return _result(dataset, plan, state, resources)


def fit_plain(dataset: Dataset, options: RBFOptions, resources: Resources, verbose: bool) -> Result:
    require_plain_room(unsearched_plain_plan(options, dataset.n_rows, dataset.n_features), dataset.n_rows)
    with Monitor(verbose and dataset.ranks.rank == 0) as monitor:
        resources = replace(resources, monitor=monitor)
        plan, validation_error = select_plain(dataset, options, resources)
        state = train_plain(dataset, plan, resources)
    return _result(dataset, plan, state, resources)._replace(validation_error=validation_error)


def _result(dataset: Dataset, plan: Plan, state: State, resources: Resources) -> Result:
    importances = feature_importances(dataset, plan, state, resources.n_threads)
    network = state.to_network(plan, dataset.feature_names)
    return Result(network, plan, state, importances, resolve_backend(resources.backend, plan.basis))


@contextmanager
def _watched(
    dataset: Dataset, resources: Resources, watching: Watching, earlier: Earlier | None
) -> Iterator[Resources]:
    ranks, checkpoint = dataset.ranks, None
    ranks.require_same("the instruction set (set HBFAST_ISA to one that all have)", isa.ACTIVE)
    ranks.require_same("whether there is a checkpoint", watching.checkpoint is not None)
    ranks.require_same("whether the start is warm", earlier is not None)
    if watching.checkpoint is not None:
        settings = watching.settings | {
            "hbfast's version": __version__,
            "the instruction set": isa.ACTIVE,
            "the warm start": earlier and digest(*earlier.state.parameters),
        }
        checkpoint = Checkpoint(watching.checkpoint, watching.checkpoint_interval, dataset, settings, resources.seed)
    with Monitor(watching.verbose and ranks.rank == 0, checkpoint) as monitor:
        yield replace(resources, seed=checkpoint.seed if checkpoint else resources.seed, monitor=monitor)
