"""Changes to a candidate that may lower its loss. Each is read off its trial, and is None where it does not apply."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hbfast import tuning
from hbfast.data.scaled import ScaledDataset
from hbfast.selection import transforms
from hbfast.selection.pace import lasting
from hbfast.selection.trials import Candidate, Trial
from hbfast.training.coordinates import standardised

GROWTH = 4  # of the work, in one change
MAX_CROWDING = 2  # parameters for each target value, past which only the run grows


def grown(candidate: Candidate, factor: float, n_rows: int, n_outputs: int) -> Candidate:
    """For this multiple of the work. What more units do not take of it goes to more steps."""
    plan, width = candidate.plan, candidate.width
    work = factor * plan.work(n_rows, n_outputs)
    if candidate.growth:
        # Penalties fall with the training loss only while that cannot be put down to memorising.
        is_exact = candidate.noise < tuning.NOISE_FREE_LOSS and not plan.hidden
        crowding = tuning.MAX_FINISH_CROWDING if is_exact else MAX_CROWDING
        width *= min(factor**candidate.growth, max(crowding * n_rows * n_outputs / plan.n_parameters(n_outputs), 1))
        lanes = 8 if plan.hidden else 16
        n_units = min(lanes * max(round(width / lanes), 1), max(plan.n_units, n_rows))
        plan = replace(plan, n_units=n_units, hidden=(n_units,) * len(plan.hidden))
    plan = lasting(plan, work, n_rows, n_outputs)
    plans = tuple(replace(plan, input_transform=own.input_transform) for own in candidate.plans)
    return replace(candidate, plans=plans, width=width)


def larger(trial: Trial) -> Candidate:
    # On noisy rows a unit's axes do not get to turn, so the budget need not allow for it.
    candidate = trial.candidate.changed("larger", preconditions=trial.candidate.noise < tuning.TURNING_LOSS)
    return grown(candidate, GROWTH, trial.folds[0].n_rows, trial.folds[0].n_outputs)


def regularised(trial: Trial) -> Candidate | None:
    plan = trial.plan
    raised = {name: tuning.PENALTY_STEP * getattr(plan, name) for name in plan.searched if name != "feature_alpha"}
    return (
        trial.candidate.changed("regularised", **raised)
        if raised and trial.candidate.noise > tuning.NOISY_LOSS
        else None
    )


def lightened(trial: Trial) -> Candidate | None:
    """Penalties that follow the loss can keep a hard function from being found, which then looks like noise."""
    is_raised = trial.plan.stiffens and trial.states[0].penalty_factor > 1
    return trial.candidate.changed("with light penalties", stiffens=False) if is_raised else None


def rescaled(trial: Trial) -> Candidate | None:
    return _transformed(trial, "rescaled", transforms.by_relevance)


def sharpened(trial: Trial) -> Candidate | None:
    return _transformed(trial, "sharpened", transforms.by_roughness)


def more_nodes(trial: Trial) -> Candidate | None:
    """For kriging, whose lengths then come from more rows too."""
    rows, plan = trial.folds[0], trial.plan
    if plan.max_nodes >= 2 * rows.n_rows or plan.n_units:
        return None
    return _retuned(trial, "more nodes", max_nodes=round(plan.max_nodes * GROWTH ** (1 / 3)))


def in_basis(basis: str, trial: Trial) -> Candidate | None:
    """For kriging, once for each basis. While it leaves rows out, more of them would gain more."""
    return None if trial.leaves_rows_out or basis in trial.candidate.name else _retuned(trial, basis, basis=basis)


def _retuned(trial: Trial, how: str, **fields: Any) -> Candidate:
    return trial.candidate.changed(how, width=None, n_units=None, centers="all", **fields)


def _transformed(trial: Trial, how: str, find: Callable[..., np.ndarray | None]) -> Candidate | None:
    if not trial.beats_constant:  # what it has learned of the features is noise
        return None
    plans = []
    for plan, rows, state in zip(trial.candidate.plans, trial.folds, trial.states, strict=True):
        standard = standardised(rows, plan).scaling.inputs.transform
        if (transform := find(ScaledDataset(rows, state.scaling), plan, state.parameters, standard)) is None:
            return None
        plans.append(replace(plan, input_transform=transform))
    return replace(trial.candidate.changed(how), plans=tuple(plans))
